// The C of the programs.

#include <stdlib.h>

void *volatile latest;

void parse_and_forget(size_t size) {
    void *volatile scratch = malloc(4 * size);
    latest = malloc(size);
    free(scratch);
}

void append_to_list(size_t size) {
    static void *volatile head;
    void **node = calloc(1, size);
    *node = head;
    head = node;
}

void append_to_buffer(size_t size) {
    static char *buffer;
    static size_t length, capacity;
    length += size;
    if (length > capacity) {
        capacity = length + length / 2;
        latest = buffer = realloc(buffer, capacity);
    }
}

void replace_in_ring(size_t size) {
    static void *ring[900];
    static unsigned next;
    void **slot = &ring[next++ % 900];
    free(*slot);
    *slot = malloc(size);
}

void open_and_sometimes_fail(size_t size) {
    void *volatile handle = malloc(size);
    if (rand() % 6 != 0) {
        free(handle);
    }
}

void cache_statement(size_t size) {
    static void *statements[800];
    void **slot = &statements[rand() % 800];
    if (*slot == NULL || rand() % 10 == 0) {
        free(*slot);
        *slot = malloc(size);
    }
}
