# The C++ tests under the sanitizers. The thread sanitizer cannot share a build with the others.

.PHONY: sanitize sanitize-address sanitize-thread

sanitize: sanitize-address sanitize-thread ## Run the C++ tests under ASan, UBSan and TSan

sanitize-address: SANITIZERS = address,undefined,float-cast-overflow
sanitize-thread: SANITIZERS = thread

# g++ 12's sanitizers can fail to start where the kernel randomises addresses widely.
sanitize-address sanitize-thread: sanitize-%: .venv/build.txt
	@cmake -S . -B build-$* -G Ninja --log-level=WARNING -DBRIM_TESTS=ON \
	  -DBRIM_SANITIZE=$(SANITIZERS) -DPython_EXECUTABLE="$(VENV)/bin/python" > /dev/null
	@cmake --build build-$* --parallel $(JOBS) --target brim_tests
	setarch --addr-no-randomize build-$*/tests/brim_tests
