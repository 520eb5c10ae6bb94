/* Tags for C and C++ programs that run under libnmt_preload.so. See docs/c-memory.md.
 *
 * A program needs no library to link against. Without the preload library every function here does
 * nothing. Compile with -fPIE or -fPIC, so that the linker leaves that question to the loader. */

#ifndef NMT_H
#define NMT_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nmt_tag nmt_tag;

/* A tag that has been entered. Do not copy it. */
typedef struct nmt_scope {
    uintptr_t opaque[2];
} nmt_scope;

__attribute__((weak)) nmt_tag *nmt_preload_tag_new(const char *name);
__attribute__((weak)) void nmt_preload_tag_free(nmt_tag *tag);
__attribute__((weak)) uint64_t nmt_preload_live_bytes(const nmt_tag *tag);
__attribute__((weak)) nmt_scope nmt_preload_enter(const nmt_tag *tag);
__attribute__((weak)) void nmt_preload_leave(nmt_scope *scope);
__attribute__((weak)) int nmt_preload_print_report(int descriptor);

/* A handle on the tag with a name such as "db/cache", for any thread. Otherwise null, which all the
 * functions below accept, with errno EINVAL for a bad name, ENOMEM when there is no room for another
 * tag, or ENOSYS without the library. */
static inline nmt_tag *nmt_tag_new(const char *name) {
    if (nmt_preload_tag_new) return nmt_preload_tag_new(name);
    errno = ENOSYS;
    return NULL;
}

/* Frees the handle. The tag and its figures stay. */
static inline void nmt_tag_free(nmt_tag *tag) {
    if (nmt_preload_tag_free) nmt_preload_tag_free(tag);
}

/* The bytes in the blocks of the tag and its descendants. */
static inline uint64_t nmt_live_bytes(const nmt_tag *tag) {
    return nmt_preload_live_bytes ? nmt_preload_live_bytes(tag) : 0;
}

/* This thread's new blocks count for the tag, until the same thread leaves the scope. */
static inline nmt_scope nmt_enter(const nmt_tag *tag) {
    nmt_scope none = {{0, 0}};
    return nmt_preload_enter ? nmt_preload_enter(tag) : none;
}

/* Brings back the tag that was current before. A second call does nothing. */
static inline void nmt_leave(nmt_scope *scope) {
    if (nmt_preload_leave) nmt_preload_leave(scope);
}

/* Writes the report to a file descriptor. Returns 0, or -1 with errno. */
static inline int nmt_print_report(int descriptor) {
    if (nmt_preload_print_report) return nmt_preload_print_report(descriptor);
    errno = ENOSYS;
    return -1;
}

#ifdef __cplusplus
}

namespace nmt {

/* Keeps a tag current until the end of the block. */
class Scope {
public:
    explicit Scope(const nmt_tag *tag) : scope_(nmt_enter(tag)) {}
    ~Scope() { nmt_leave(&scope_); }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

private:
    nmt_scope scope_;
};

}
#endif

#endif
