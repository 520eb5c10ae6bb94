# Python's tests of threads, fork, subprocesses and loaded libraries. They mostly wait, so they are not timed.
source "$(dirname "$0")/common.sh"
regression_tests test_ctypes test_fork1 test_gc test_mmap test_queue test_subprocess test_thread \
    test_threadedtempfile test_threading test_threading_local test_wait4
