from support.running import python


def test_on_the_host_it_finds_the_band_from_either_side_of_a_resource_limit():
    python("""
        import resource, numpy as np, brim

        status = dict(line.split(":") for line in open("/proc/self/status"))
        limit = (int(status["VmData"].split()[0]) << 10) + (400 << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        cases = [(size, "freed") for size in (40, 385)] + [(size, "kept") for size in (40, 385)]
        for size, fate in [*cases, (20, "overlaps"), (190, "overlaps")]:
            batch = None
            governor, sizes = brim.Governor(), []
            for step in range(10):
                batch = batch if fate == "overlaps" else None
                batch = np.ones(size << 20, "u1")
                batch = None if fate == "freed" else batch
                usage, size = governor.usage(), governor.adjust(size)
                sizes.append(size)
            assert 0.7 <= usage <= 0.9, (fate, sizes, usage)
            assert len(set(sizes[-4:])) == 1, sizes
            assert sizes in (sorted(sizes), sorted(sizes, reverse=True)), sizes
    """)
