/* The parts of the program that tests ARMCI's own calls. */

#include <armci.h>

#include "../check.h"

void test_transfers(void);
void test_memory(void);
void test_completion(void);
void test_synchronization(void);
void test_absent_ranks(void);
void test_collectives(void);
void test_groups(void);
void test_misuse(void);

#define NEXT ((me + 1) % ranks)
#define PREVIOUS ((me + ranks - 1) % ranks)

/* The lowest rank on the node of `rank`, as MPI sees it, and the lowest in its domain. */
extern int node_of[MOST_RANKS], master_of[MOST_RANKS];
