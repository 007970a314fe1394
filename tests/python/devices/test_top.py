"""`brim top` on a pseudo-terminal."""

import re
import signal

import pytest

from support.running import BRIM
from support.stand_in import FOR_EVER, LOST, Card, Driver, GiB, busy_cards, client
from support.terminal import Terminal

RIGHT, PAGE_DOWN = "\x1b[C", "\x1b[6~"


def top(driver, **variables):
    return Terminal(BRIM, "top", "--interval", "200ms", env=driver.env | variables)


def test_eight_gpus_read_well_at_80_columns_and_follow_a_resize(tmp_path):
    with client("python train.py") as pid, top(Driver(tmp_path, busy_cards(8, [pid]))) as terminal:
        terminal.wait_for("q quit")
        for i in range(8):
            row = rf"{i} +cuda:{i} +H100 80GB HBM3 +■+·+ +{20 + 2 * i}\.\d GiB +79\.6 GiB .*/700 W"
            assert re.search(row, terminal.text)
        assert "34.0 GiB  python train.py" in terminal.text
        assert "mean util 88%" in terminal.text
        terminal.resize(140, 45)
        terminal.wait_for(lambda: "q quit" in terminal.screen.display[44])
        assert "UTIL HISTORY" in terminal.text
        terminal.resize(40, 8)
        terminal.wait_for("more: ")
        terminal.type("q")
        assert terminal.wait() == 0
        assert terminal.restored


def test_keys_sort_scroll_and_choose_a_gpu(tmp_path):
    with client("alpha") as alpha, client("omega") as omega:
        crowd = {2**22 + i: GiB for i in range(1, 41)}
        cards = [Card(processes={alpha: 2 * GiB, omega: 3 * GiB}), Card(processes=crowd)]
        with top(Driver(tmp_path, cards)) as terminal:

            def after(keys, pattern):
                terminal.type(keys)
                terminal.wait_for(lambda: re.search(pattern, terminal.text, re.DOTALL))

            after("", "MEMORY▼.*omega.*alpha")
            after(PAGE_DOWN * 9, str(2**22 + 40))
            after(RIGHT + "c", "GPU 0 memory.*COMMAND▲.*alpha.*omega.*driver reserve")
            after("c", "COMMAND▼.*omega.*alpha")


def test_it_carries_on_through_dying_processes_and_cards(tmp_path):
    driver = Driver(tmp_path, [Card(), Card(), Card()], live=True)
    with top(driver, NO_COLOR="1") as terminal:
        with client("short\x1b[2Jlived") as pid:
            driver.cards[0].processes[pid] = GiB
            driver.cards[0].utilization = 100
            driver.save()
            terminal.wait_for(r"short\x1b[2Jlived")
        terminal.wait_for("not visible from here")
        driver.cards[0].utilization = 7
        driver.cards[1].errors["queries"] = LOST
        driver.cards[2].delays["queries"] = FOR_EVER
        driver.save()
        terminal.wait_for("GPU 1: the card has fallen off")
        terminal.wait_for("GPU 2: the card has not answered")
        terminal.type(RIGHT)
        terminal.wait_for("GPU 0 util 7%, peak 100%")
        terminal.type("\x03")
        assert terminal.wait() == 0
        assert terminal.restored
        assert not re.search(rb"\x1b\[[1-9]\d*m", terminal.output)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGSEGV])
def test_a_fatal_signal_restores_the_terminal(tmp_path, number):
    command = ["prlimit", "--core=0", BRIM, "top"]
    with Terminal(*command, env=Driver(tmp_path).env) as terminal:
        terminal.wait_for("q quit")
        assert not terminal.restored
        terminal.process.send_signal(number)
        assert terminal.wait() == -number
        assert terminal.restored


def test_suspending_gives_the_terminal_back_until_it_resumes(tmp_path):
    script = f"set -m; {BRIM} top; read line; fg"
    with Terminal("sh", "-c", script, env=Driver(tmp_path).env) as terminal:
        terminal.wait_for("q quit")
        terminal.type("\x1a")
        terminal.wait_for(lambda: terminal.restored)
        terminal.screen.reset()
        terminal.type("\n")
        terminal.wait_for("q quit")
        terminal.type("q")
        assert terminal.wait() == 0
        assert terminal.restored
