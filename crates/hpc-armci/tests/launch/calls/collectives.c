/* Messages, collectives in each scope, and groups. */

#include <unistd.h>

#include "calls.h"

static char *OPERATIONS[] = {"+",    "*",  "min", "max", "absmin", "absmax", "&&", "land",
                             "||", "lor", "&",   "band", "|",      "bor",    "or"};
enum { REAL_OPERATIONS = 6, VALUES = 3 };

static int combine(int operation, int a, int b) {
    int low = a < b ? a : b, high = a + b - low;
    int results[] = {a + b,  a * b,  low,   high,  low,   high,  a && b, a && b,
                     a || b, a || b, a & b, a & b, a | b, a | b, a | b};
    return results[operation];
}

static int value_of(int rank, int index) { return (rank * 5 + index * 3) % 7 - 3; }

/* A set of absolute ranks, with a bit for each. */
typedef unsigned Set;

static Set in_scope(int scope, Set group, int first_is_highest) {
    Set set = 0, nodes_seen = 0;
    for (int turn = 0; turn < ranks; turn++) {
        int rank = first_is_highest ? ranks - 1 - turn : turn, node = master_of[rank];
        if (!(group >> rank & 1)) continue;
        int is_first = !(nodes_seen >> node & 1);
        nodes_seen |= 1 << node;
        if (scope == SCOPE_ALL || (scope == SCOPE_NODE ? node == master_of[me] : is_first))
            set |= 1 << rank;
    }
    return set;
}

static int expected(int operation, Set set, int index) {
    if (!(set >> me & 1)) return value_of(me, index);
    int result = 0, is_first = 1;
    for (int rank = 0; rank < ranks; rank++) {
        int value = value_of(rank, index);
        if (operation == 4 || operation == 5) value = abs(value);
        if (operation >= 6 && operation < 10) value = value != 0;
        if (set >> rank & 1) result = is_first ? value : combine(operation, result, value), is_first = 0;
    }
    return result;
}

/* `CALL` reduces `values` with `name` over the ranks in `SET`. */
#define REDUCE(TYPE, SET, CALL)                                                                    \
    for (int op = 0; op < ((TYPE)0.5 != 0 ? REAL_OPERATIONS : COUNT_OF(OPERATIONS)); op++) {       \
        TYPE values[VALUES];                                                                       \
        char *name = OPERATIONS[op];                                                               \
        for (int i = 0; i < VALUES; i++) values[i] = value_of(me, i);                              \
        CALL;                                                                                      \
        for (int i = 0; i < VALUES; i++) CHECK(values[i] == expected(op, SET, i));                 \
    }

#define EACH_TYPE(DO)                                                                              \
    DO(int, i, ARMCI_INT) DO(long, l, ARMCI_LONG) DO(long long, ll, ARMCI_LONG_LONG)               \
    DO(float, f, ARMCI_FLOAT) DO(double, d, ARMCI_DOUBLE)

static int lowest(Set set) { return __builtin_ctz(set); }
static int highest(Set set) { return 31 - __builtin_clz(set); }

static void test_messages(void) {
    char text[8] = "";
    int bytes = -1, sender;
    Set heard = 0;
    if (me > 0) {
        armci_msg_snd(7, &me, sizeof me, 0);
        armci_msg_rcv(me, text, sizeof text, &bytes, 0);
        CHECK(bytes == 3 && !strcmp(text, "abc"));
        armci_msg_rcv(0, NULL, 0, NULL, 0);
    }
    for (int rank = 1; me == 0 && rank < ranks; rank++) {
        CHECK(armci_msg_rcvany(7, &sender, sizeof sender, &bytes) == sender && bytes == sizeof me);
        heard |= 1 << sender;
        armci_msg_snd(sender, "abc", 3, sender);
        armci_msg_snd(0, NULL, 0, sender);
    }
    CHECK(me > 0 || heard == (1u << ranks) - 2);
    double before = armci_timer();
    usleep(2000);
    CHECK(armci_timer() - before >= 0.002 && armci_timer() - before < 60);
}

static void test_tree(int scope, Set set) {
    int root, parent, left, right, members[2 * MOST_RANKS + 2], count = 0, place = -1;
    memset(members, -1, sizeof members);
    for (int rank = 0; rank < ranks; rank++) {
        if (rank == me && set >> me & 1) place = count;
        if (set >> rank & 1) members[count++] = rank;
    }
    armci_msg_bintree(scope, &root, &parent, &left, &right);
    CHECK(root == members[0] && parent == (place > 0 ? members[(place - 1) / 2] : -1));
    CHECK(left == (place < 0 ? -1 : members[2 * place + 1]));
    CHECK(right == (place < 0 ? -1 : members[2 * place + 2]));
}

void test_collectives(void) {
    Set all = (1 << ranks) - 1, node = in_scope(SCOPE_NODE, all, 0);
    int word, last = ranks - 1;
    test_messages();
#define ON_WORLD(TYPE, LETTER, CODE)                                                               \
    REDUCE(TYPE, all, armci_msg_##LETTER##gop(values, VALUES, name))                               \
    REDUCE(TYPE, node, armci_msg_clus_##LETTER##gop(values, VALUES, name))                         \
    for (int round = 0; round < 4; round++) {                                                      \
        struct { TYPE key; int rank; } record = {round == 2 ? 1 : -me, me};                        \
        int contributes = round == 1 ? me > 0 || ranks == 1 : round < 3;                           \
        armci_msg_sel(&record, sizeof record, round ? "max" : "min", CODE, contributes);           \
        CHECK(record.rank == (int[]){last, ranks > 1, 0, me}[round]);                              \
    }
    EACH_TYPE(ON_WORLD)
    REDUCE(float, all, armci_msg_reduce(values, VALUES, name, ARMCI_FLOAT))
    word = me, armci_msg_bcast(&word, sizeof word, last);
    CHECK(word == last);
    word = me, armci_msg_brdcst(&word, sizeof word, last / 2);
    CHECK(word == last / 2);
    word = me, armci_msg_clus_brdcst(&word, sizeof word);
    CHECK(word == master_of[me]);

    for (int scope = SCOPE_ALL; scope <= SCOPE_MASTERS; scope++) {
        Set set = in_scope(scope, all, 0);
        test_tree(scope, set);
        REDUCE(long, set, armci_msg_reduce_scope(scope, values, VALUES, name, ARMCI_LONG))
        if (!(set >> me & 1)) continue;
        REDUCE(double, set, armci_msg_gop_scope(scope, values, VALUES, name, ARMCI_DOUBLE))
        word = me, armci_msg_bcast_scope(scope, &word, sizeof word, highest(set));
        CHECK(word == highest(set));
        word = me, armci_msg_sel_scope(scope, &word, sizeof word, "min", ARMCI_INT, 1);
        CHECK(word == lowest(set));
    }
}

/* The members of `group` are the ranks in `set`, highest first. */
static void test_group(ARMCI_Group group, Set set) {
    int rank, size, mpi_rank, word;
    void *starts[MOST_RANKS], *more[MOST_RANKS];
    CHECK(ARMCI_Group_rank(&group, &rank) == 0 && rank == __builtin_popcount(set >> me) - 1);
    ARMCI_Group_size(&group, &size);
    MPI_Comm_rank(group.comm, &mpi_rank);
    CHECK(size == __builtin_popcount(set) && mpi_rank == rank);
    CHECK(ARMCI_Absolute_id(&group, rank) == me && ARMCI_Absolute_id(&group, 0) == highest(set));
    Set nodes = 0;
    for (int other = 0; other < ranks; other++) nodes |= (set >> other & 1) << node_of[other];
    CHECK(ARMCI_Uses_shm_grp(&group) == (__builtin_popcount(nodes) < size));

#define ON_GROUP(TYPE, LETTER, CODE)                                                               \
    REDUCE(TYPE, set, armci_msg_group_##LETTER##gop(values, VALUES, name, &group))
    EACH_TYPE(ON_GROUP)
    for (int scope = SCOPE_ALL; scope <= SCOPE_MASTERS; scope++) {
        Set part = in_scope(scope, set, 1);
        REDUCE(int, part, armci_msg_group_gop_scope(scope, values, VALUES, name, ARMCI_INT, &group))
        word = me, armci_msg_group_bcast_scope(scope, &word, sizeof word, lowest(part), &group);
        CHECK(word == (part >> me & 1 ? lowest(part) : me));
    }

    /* The addresses are in the group's order, but the transfers take absolute ranks. */
    int next = (rank + 1) % size, target = ARMCI_Absolute_id(&group, next);
    ARMCI_Malloc_group(starts, sizeof(int), &group);
    ARMCI_Malloc_group_memdev(more, rank == 0, &group, "any");
    ARMCI_PutValueInt(1 + rank, starts[next], target);
    ARMCI_Fence(target);
    armci_msg_group_barrier(&group);
    CHECK(*(int *)starts[rank] == 1 + (rank + size - 1) % size);
    ARMCI_Free_group(more[rank], &group);
    ARMCI_Free_group(starts[rank], &group);
}

void test_groups(void) {
    ARMCI_Group world, backwards, half, single, found;
    int members[MOST_RANKS], count = 0, rank, size;
    void *starts[MOST_RANKS];
    Set set = 0;
    ARMCI_Group_get_world(&world);
    for (int place = 0; place < ranks; place++) members[place] = ranks - 1 - place;
    ARMCI_Group_create(ranks, members, &backwards);
    test_group(backwards, (1 << ranks) - 1);

    /* The even ranks and the odd ones pass disjoint lists, numbered in the default group. */
    ARMCI_Group_set_default(&backwards);
    ARMCI_Group_get_default(&found);
    CHECK(found.comm == backwards.comm);
    for (int other = ranks - 1; other >= 0; other--)
        if (other % 2 == me % 2) members[count++] = ranks - 1 - other, set |= 1 << other;
    ARMCI_Group_create(count, members, &half);
    ARMCI_Group_set_default(&world);
    test_group(half, set);

    ARMCI_Group_create_child(1, (int[]){0}, &single, &half);
    if (me == highest(set)) {
        test_group(single, 1 << me);
    } else {
        ARMCI_Group_size(&single, &size);
        CHECK(ARMCI_Group_rank(&single, &rank) == 1 && rank == -1 && size == 0);
        CHECK(single.comm == MPI_COMM_NULL);
    }
    /* The ranks have made different numbers of allocations, and still agree on this one. */
    ARMCI_Malloc(starts, me == 0);
    ARMCI_Free(starts[me]);
    ARMCI_Group_free(&single);
    ARMCI_Group_free(&half);
    ARMCI_Group_free(&backwards);
    CHECK(half.comm == MPI_COMM_NULL && half.size == 0);
}
