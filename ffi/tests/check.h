// Assertions for the C tests. Unlike assert(), they cannot be compiled away.
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tallybook.h"

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

#define CHECK_OK(call) CHECK((call) == TALLYBOOK_RESULT_OK)

static inline bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

#endif
