/* What the manual of 0.2.0 shows of nmt.h, as C and as C++. It prints a report with 64 MiB in `cache`. */

#include <stdlib.h>

#include "nmt.h"

void *volatile pages;

int main(void) {
    nmt_tag *cache = nmt_tag_new("db/cache");
#ifdef __cplusplus
    {
        nmt::Scope scope(cache);
        pages = malloc(64 << 20);
    }
#else
    nmt_scope scope = nmt_enter(cache);
    pages = malloc(64 << 20);
    nmt_leave(&scope);
#endif
    pages = malloc(1 << 20);
    return nmt_print_report(1);
}
