/* Every contiguous, strided and vector call, against a model that moves one element at a time.
 *
 * In each round all ranks draw the same segments, and each moves them to or from one other rank. */

#include <complex.h>

#include "calls.h"

enum { PART = 1 << 15, WHOLE = 2 * PART, MOST_SEGMENTS = 1300, MOST_LEVELS = 6 };
/* The actions below PUT are the types of accumulates. */
enum { PUT = ARMCI_ACC_DCP + 1, GET, ACTIONS };
/* The forms up to MOST_LEVELS are the levels of a strided call. */
enum { CONTIGUOUS = MOST_LEVELS + 1, SHORT_SEGMENTS, LONG_SEGMENTS, FORMS };

static const int SIZES[ACTIONS] = {sizeof(int), sizeof(long), 4, 8, 8, 16, 1, 1};
static const int ALIGNMENTS[ACTIONS] = {sizeof(int), sizeof(long), 4, 8, 4, 8, 1, 1};

/* Remote offsets run through two allocations. */
static void *starts[2][MOST_RANKS];
static struct { int local, remote, bytes; } segments[MOST_SEGMENTS];
static int segment_count, counts[MOST_LEVELS + 1], strides[2][MOST_LEVELS];

static int below(int limit) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 33) % limit;
}

#define EACH_TYPE(DO)                                                                              \
    DO(ARMCI_ACC_INT, int) DO(ARMCI_ACC_LNG, long) DO(ARMCI_ACC_FLT, float)                        \
    DO(ARMCI_ACC_DBL, double) DO(ARMCI_ACC_CPL, float complex) DO(ARMCI_ACC_DCP, double complex)   \
    DO(PUT, signed char) DO(GET, signed char)

static double complex load(int action, const char *from) {
#define LOAD(CODE, TYPE) if (action == CODE) { TYPE v; memcpy(&v, from, sizeof v); return v; }
    EACH_TYPE(LOAD)
    abort();
}

static void store(int action, char *to, double complex value) {
#define STORE(CODE, TYPE) if (action == CODE) { TYPE v = value; memcpy(to, &v, sizeof v); }
    EACH_TYPE(STORE)
}

/* Small whole numbers, on which all arithmetic is exact. */
static void fill(int action, char *memory, int bytes, int seed) {
    int size = SIZES[action], period = 101 * size;
    for (int at = 0; at < period; at += size)
        store(action, memory + at, (at / size * 7 + seed * 13) % 101 - 50 + (at / size % 5) * I);
    for (int at = period; at < bytes; at += period)
        memcpy(memory + at, memory, bytes - at < period ? bytes - at : period);
}

static void draw_blocks(int action, int levels) {
    int size = SIZES[action], reach[2];
    reach[0] = reach[1] = counts[0] = size * (1 + below(levels < 2 ? 400 / size : 3));
    for (int level = 0; level < levels; level++) {
        counts[level + 1] = reach[0] + reach[1] > PART / 8 ? 1 : 1 + below(3) + (level < 2);
        for (int side = 0; side < 2; side++) {
            strides[side][level] = reach[side] + size * below(3);
            reach[side] += (counts[level + 1] - 1) * strides[side][level];
        }
    }
    /* A complex number may start at half of its size. */
    int local = size * below(9), remote = PART * below(2) + ALIGNMENTS[action] * below(9);
    segment_count = 1;
    for (int level = 0; level < levels; level++) segment_count *= counts[level + 1];
    CHECK(segment_count <= MOST_SEGMENTS);
    for (int number = 0; number < segment_count; number++) {
        segments[number].local = local, segments[number].remote = remote;
        segments[number].bytes = counts[0];
        for (int level = 0, rest = number; level < levels; rest /= counts[++level]) {
            segments[number].local += rest % counts[level + 1] * strides[0][level];
            segments[number].remote += rest % counts[level + 1] * strides[1][level];
        }
    }
}

/* Two vectors of different lengths, whose remote segments may repeat. */
static void draw_segments(int action, int is_long) {
    int size = SIZES[action], slot = is_long ? 2048 : 64;
    segment_count = is_long ? 10 : 200;
    int bytes[2] = {slot - 8 * size * is_long - size * below(4), size * (1 + below(slot / size / 4))};
    if (!is_long && size == 1) bytes[1] = 4 << below(3);
    for (int number = 0; number < segment_count; number++) {
        segments[number].local = number * slot;
        segments[number].bytes = bytes[number >= segment_count / 2];
        /* Only accumulates and gets may hit the same bytes in different ways. */
        int skew = action == PUT ? 0 : ALIGNMENTS[action] * below(3);
        segments[number].remote = slot * below(PART / slot - 1) + PART * below(2) + skew;
    }
}

static char *remote_address(int rank, int offset) {
    return (char *)starts[offset / PART][rank] + offset % PART;
}

static void issue(int action, int form, char *local, void *scale, int rank, armci_hdl_t *handle) {
    static void *addresses[2][MOST_SEGMENTS];
    for (int number = 0; number < segment_count; number++) {
        addresses[0][number] = local + segments[number].local;
        addresses[1][number] = remote_address(rank, segments[number].remote);
    }
    int is_get = action == GET, half = segment_count / 2;
    void **from = addresses[is_get], **to = addresses[!is_get];
    armci_giov_t vectors[2] = {{from, to, segments[0].bytes, half},
                               {from + half, to + half, segments[half].bytes, half}};
#define CALL(NAME, ...) (handle ? ARMCI_Nb##NAME(__VA_ARGS__, handle) : ARMCI_##NAME(__VA_ARGS__))
#define ACT(FORM, ...)                                                                             \
    CHECK(0 == (action == PUT ? CALL(Put##FORM, __VA_ARGS__)                                       \
                : is_get      ? CALL(Get##FORM, __VA_ARGS__)                                       \
                              : CALL(Acc##FORM, action, scale, __VA_ARGS__)))
    if (form == CONTIGUOUS) ACT(, *from, *to, counts[0], rank);
    else if (form > CONTIGUOUS) ACT(V, vectors, 2, rank);
    else ACT(S, *from, strides[is_get], *to, strides[!is_get], counts, form, rank);
    /* Only the data is in use after the call. */
    memset(addresses, 0, sizeof addresses);
    if (handle) ARMCI_Wait(handle);
}

static void model(int action, char *local, char *remote, double complex scale) {
    for (int number = 0; number < segment_count; number++) {
        for (int at = 0; at < segments[number].bytes; at += SIZES[action]) {
            char *near = local + segments[number].local + at;
            char *far = remote + segments[number].remote + at;
            if (action == GET) *near = *far;
            else if (action == PUT) *far = *near;
            else store(action, far, load(action, far) + scale * load(action, near));
        }
    }
}

static void run_round(int action, int form, int shift, armci_hdl_t *handle) {
    static _Alignas(16) char buffer[PART + 1], expected_local[PART], expected_remote[WHOLE];
    int target = (me + shift) % ranks, origin = (me + ranks - shift) % ranks;
    if (form > CONTIGUOUS) draw_segments(action, form == LONG_SEGMENTS);
    else draw_blocks(action, form == CONTIGUOUS ? 0 : form);
    /* The local side need not be aligned. */
    char *local = buffer + (below(4) == 0), scale[16];
    store(action, scale, below(3) ? -3 + 2 * I : 1);

    fill(action, local, PART, ranks + me);
    for (int half = 0; half < 2; half++) {
        fill(action, starts[half][me], PART, me + half);
        fill(action, expected_remote + half * PART, PART, (action == GET ? target : me) + half);
    }
    fill(action, expected_local, PART, ranks + (action == GET ? me : origin));
    model(action, expected_local, expected_remote, load(action, scale));

    armci_msg_barrier();
    issue(action, form, local, scale, target, handle);
    int is_right = action != GET || !memcmp(local, expected_local, PART);
    memset(local, 0x55, PART);
    ARMCI_Barrier();
    for (int at = 0; action != GET && at < WHOLE; at += PART) {
        const char *own = remote_address(me, at), *expected = expected_remote + at;
        /* Zeros of different signs are equal too. */
        for (int i = memcmp(own, expected, PART) ? 0 : PART; i < PART; i += SIZES[action])
            is_right &= load(action, own + i) == load(action, expected + i);
    }
    if (!is_right) fprintf(stderr, "action %d, form %d, shift %d\n", action, form, shift);
    CHECK(is_right);
}

#define TEST_VALUE(NAME, TYPE, VALUE)                                                              \
    do {                                                                                           \
        TYPE *far = starts[0][NEXT], *own = starts[0][me], private = 0;                            \
        ARMCI_PutValue##NAME(VALUE + me, far, NEXT);                                               \
        ARMCI_NbPutValue##NAME(VALUE - me, far + 1, NEXT, &handle);                                \
        ARMCI_Wait(&handle);                                                                       \
        CHECK(ARMCI_GetValue##NAME(far + 1, NEXT) == VALUE - me);                                  \
        ARMCI_Barrier();                                                                           \
        CHECK(own[0] == VALUE + PREVIOUS && own[1] == VALUE - PREVIOUS);                           \
        ARMCI_PutValue##NAME(VALUE, &private, me);                                                 \
        CHECK(private == VALUE && ARMCI_GetValue##NAME(&private, me) == VALUE);                    \
        armci_msg_barrier();                                                                       \
    } while (0)

void test_transfers(void) {
    armci_hdl_t handle;
    ARMCI_INIT_HANDLE(&handle);
    ARMCI_Malloc(starts[0], PART);
    ARMCI_Malloc(starts[1], PART);
    for (int action = 0; action < ACTIONS; action++)
        for (int form = 0; form < FORMS; form++)
            for (int turn = 0; turn < 2 * ranks; turn++)
                run_round(action, form, turn / 2, turn % 2 ? &handle : NULL);
    armci_msg_barrier();
    TEST_VALUE(Int, int, -70000);
    TEST_VALUE(Long, long, (1L << 40));
    TEST_VALUE(Float, float, 2.5f);
    TEST_VALUE(Double, double, 1e10);
    ARMCI_Free(starts[0][me]);
    ARMCI_Free(starts[1][me]);
}
