# Python's tests of its data structures, its compiler and some C libraries.
source "$(dirname "$0")/common.sh"
regression_tests test_array test_ast test_bytes test_collections test_deque test_dict test_list test_re \
    test_set test_struct test_weakset test_xml_etree_c test_zlib
