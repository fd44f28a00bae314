/* What all test programs share. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RANKS 8
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(...)                                                                                 \
    do {                                                                                           \
        if (!(__VA_ARGS__)) {                                                                      \
            fprintf(stderr, "rank %d, %s:%d: %s\n", me, __FILE__, __LINE__, #__VA_ARGS__);         \
            exit(3);                                                                               \
        }                                                                                          \
    } while (0)

extern int me, ranks;

/* Rank 0 prints the sign that the launcher looks for. Call it after a barrier. */
static inline void sign_off(void) {
    if (me == 0) puts("all done");
}
