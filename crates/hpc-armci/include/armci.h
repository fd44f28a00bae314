/* ARMCI, as hpc-armci provides it. The types, constants and prototypes are those of ARMCI-MPI.
 *
 * A call that fails ends the job, so an `int` result is 0 unless its comment says otherwise.
 * A `rank` is absolute: its number in the world group. */

#ifndef HPC_ARMCI_H
#define HPC_ARMCI_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef long armci_size_t;

/* The start and the end. They are collective and may nest. The first start initializes MPI if the
 * program has not. Whatever `level` says, only the thread that made it may call ARMCI. */

int ARMCI_Init(void);
int ARMCI_Init_args(int *argc, char ***argv);
int ARMCI_Init_thread(int level);
int ARMCI_Init_thread_comm(int level, MPI_Comm world);
/* Returns 1, by which Global Arrays knows that this rank takes part. */
int ARMCI_Init_mpi_comm(MPI_Comm world);
/* Returns 1 between the first start and the last end. */
int ARMCI_Initialized(void);
int ARMCI_Finalize(void);
/* Does nothing, since a job leaves nothing behind. */
void ARMCI_Cleanup(void);
/* Prints `message` and ends the job, with `code` as its status unless that would mean success. */
void ARMCI_Error(const char *message, int code);

/* Groups. A copy of a group is the same group. A rank outside gets MPI_COMM_NULL, -1 and 0. */

typedef struct {
    MPI_Comm comm;
    MPI_Comm noncoll_pgroup_comm; /* Always MPI_COMM_NULL. */
    int *grp_to_abs;
    int *abs_to_grp; /* Always NULL. */
    int rank;
    int size;
} ARMCI_Group;

/* Collective over the default group, or over `parent`, in which `members` are numbered.
 * Any two ranks pass equal lists or disjoint ones. */
void ARMCI_Group_create(int size, int *members, ARMCI_Group *group);
void ARMCI_Group_create_child(int size, int *members, ARMCI_Group *group, ARMCI_Group *parent);
/* Collective over the group. */
void ARMCI_Group_free(ARMCI_Group *group);
/* Returns 1 on a rank outside the group. */
int ARMCI_Group_rank(ARMCI_Group *group, int *rank_in_group);
void ARMCI_Group_size(ARMCI_Group *group, int *size);
void ARMCI_Group_set_default(ARMCI_Group *group);
void ARMCI_Group_get_default(ARMCI_Group *group);
void ARMCI_Group_get_world(ARMCI_Group *group);
/* Returns the absolute rank. */
int ARMCI_Absolute_id(ARMCI_Group *group, int rank_in_group);

/* Memory for one-sided calls, which starts zeroed. These are collective over the world group, or
 * over `group`. `starts` gets the address of each member's part, or NULL if that is empty. The
 * addresses are for this rank alone. To free, a rank passes its own start; all but one may pass NULL. */

int ARMCI_Malloc(void **starts, armci_size_t bytes);
int ARMCI_Malloc_group(void **starts, armci_size_t bytes, ARMCI_Group *group);
int ARMCI_Free(void *start);
int ARMCI_Free_group(void *start, ARMCI_Group *group);
/* The same. They ignore `device`. */
int ARMCI_Malloc_memdev(void **starts, armci_size_t bytes, const char *device);
int ARMCI_Malloc_group_memdev(void **starts, armci_size_t bytes, ARMCI_Group *group,
                              const char *device);
int ARMCI_Free_memdev(void *start);
/* These put this rank's loads and stores on its own part in order with its other calls. */
void ARMCI_Access_begin(void *address);
void ARMCI_Access_end(void *address);

/* Local memory. These need no ARMCI_Init. */

/* Returns NULL for 0 bytes, or if there is no room. */
void *ARMCI_Malloc_local(armci_size_t bytes);
int ARMCI_Free_local(void *start);
/* Does nothing. */
void ARMCI_Set_shm_limit(unsigned long bytes);
void ARMCI_Copy(void *from, void *to, int bytes);
/* The first copies strided blocks into `packed`, and the second out of it. */
void armci_write_strided(void *start, int levels, int strides[], int counts[], char *packed);
void armci_read_strided(void *start, int levels, int strides[], int counts[], char *packed);

/* Blocking transfers. They return once the local buffer is free, or filled.
 *
 * An accumulate adds `*scale` times the data, atomically for each element. Its types are int, long,
 * float, double, and the complex numbers of the last two.
 *
 * A strided call moves blocks of `counts[0]` bytes. At each of `levels` levels, `counts[i + 1]` of
 * them lie `strides[i]` bytes apart. No stride is negative, and the destination's blocks are apart. */

enum ARMCI_Acc_e {
    ARMCI_ACC_INT,
    ARMCI_ACC_LNG,
    ARMCI_ACC_FLT,
    ARMCI_ACC_DBL,
    ARMCI_ACC_CPL,
    ARMCI_ACC_DCP
};

/* `ptr_array_len` segments of `bytes` each. */
typedef struct {
    void **src_ptr_array;
    void **dst_ptr_array;
    int bytes;
    int ptr_array_len;
} armci_giov_t;

int ARMCI_Put(void *from, void *to, int bytes, int rank);
int ARMCI_Get(void *from, void *to, int bytes, int rank);
int ARMCI_Acc(int type, void *scale, void *from, void *to, int bytes, int rank);

int ARMCI_PutS(void *from, int from_strides[], void *to, int to_strides[], int counts[], int levels,
               int rank);
int ARMCI_GetS(void *from, int from_strides[], void *to, int to_strides[], int counts[], int levels,
               int rank);
int ARMCI_AccS(int type, void *scale, void *from, int from_strides[], void *to, int to_strides[],
               int counts[], int levels, int rank);

int ARMCI_PutV(armci_giov_t *vectors, int count, int rank);
int ARMCI_GetV(armci_giov_t *vectors, int count, int rank);
int ARMCI_AccV(int type, void *scale, armci_giov_t *vectors, int count, int rank);

int ARMCI_PutValueInt(int value, void *to, int rank);
int ARMCI_PutValueLong(long value, void *to, int rank);
int ARMCI_PutValueFloat(float value, void *to, int rank);
int ARMCI_PutValueDouble(double value, void *to, int rank);

/* These return the value. */
int ARMCI_GetValueInt(void *from, int rank);
long ARMCI_GetValueLong(void *from, int rank);
float ARMCI_GetValueFloat(void *from, int rank);
double ARMCI_GetValueDouble(void *from, int rank);

/* A put, and then a store of `value` in the target's `flag`. Whoever sees that also sees the data. */
int ARMCI_Put_flag(void *from, void *to, int bytes, int *flag, int value, int rank);
int ARMCI_PutS_flag(void *from, int from_strides[], void *to, int to_strides[], int counts[],
                    int levels, int *flag, int value, int rank);

/* Non-blocking transfers. The local buffer is in use until a wait or a fence covers the transfer.
 * A handle stands for all that were started with it, aggregate or not, and so does NULL. */

typedef struct armci_hdl_s {
    int target; /* Private, and no rank. */
    int aggregate;
} armci_hdl_t;

void ARMCI_INIT_HANDLE(armci_hdl_t *handle);
void ARMCI_SET_AGGREGATE_HANDLE(armci_hdl_t *handle);
void ARMCI_UNSET_AGGREGATE_HANDLE(armci_hdl_t *handle);

int ARMCI_NbPut(void *from, void *to, int bytes, int rank, armci_hdl_t *handle);
int ARMCI_NbGet(void *from, void *to, int bytes, int rank, armci_hdl_t *handle);
int ARMCI_NbAcc(int type, void *scale, void *from, void *to, int bytes, int rank,
                armci_hdl_t *handle);

int ARMCI_NbPutS(void *from, int from_strides[], void *to, int to_strides[], int counts[],
                 int levels, int rank, armci_hdl_t *handle);
int ARMCI_NbGetS(void *from, int from_strides[], void *to, int to_strides[], int counts[],
                 int levels, int rank, armci_hdl_t *handle);
int ARMCI_NbAccS(int type, void *scale, void *from, int from_strides[], void *to, int to_strides[],
                 int counts[], int levels, int rank, armci_hdl_t *handle);

int ARMCI_NbPutV(armci_giov_t *vectors, int count, int rank, armci_hdl_t *handle);
int ARMCI_NbGetV(armci_giov_t *vectors, int count, int rank, armci_hdl_t *handle);
int ARMCI_NbAccV(int type, void *scale, armci_giov_t *vectors, int count, int rank,
                 armci_hdl_t *handle);

int ARMCI_NbPutValueInt(int value, void *to, int rank, armci_hdl_t *handle);
int ARMCI_NbPutValueLong(long value, void *to, int rank, armci_hdl_t *handle);
int ARMCI_NbPutValueFloat(float value, void *to, int rank, armci_hdl_t *handle);
int ARMCI_NbPutValueDouble(double value, void *to, int rank, armci_hdl_t *handle);

int ARMCI_Wait(armci_hdl_t *handle);
/* Returns 0 if the transfers have finished, as after a wait, and otherwise 1. */
int ARMCI_Test(armci_hdl_t *handle);
int ARMCI_WaitProc(int rank);
int ARMCI_WaitAll(void);

/* A fence waits until this rank's transfers have taken effect. The barrier starts with one. */

void ARMCI_Fence(int rank);
void ARMCI_AllFence(void);
void ARMCI_Barrier(void);

/* Atomically adds `amount` to the int or long at `remote`, or replaces it with that at `local`.
 * Either way `local` gets the old value. */

enum ARMCI_Rmw_e { ARMCI_FETCH_AND_ADD, ARMCI_FETCH_AND_ADD_LONG, ARMCI_SWAP, ARMCI_SWAP_LONG };

int ARMCI_Rmw(int operation, void *local, void *remote, int amount, int rank);

/* Mutexes. The first two calls are collective, and `count` may differ by rank. An unlock starts with
 * a fence on all ranks. */

int ARMCI_Create_mutexes(int count);
int ARMCI_Destroy_mutexes(void);
void ARMCI_Lock(int mutex, int rank);
void ARMCI_Unlock(int mutex, int rank);

/* A node is a set of ranks that share memory: each can load and store through the others' addresses.
 * All calls from here on return their answer. */

int ARMCI_Same_node(int rank);
/* Whether any two ranks of the world group, or of `group`, share memory. */
int ARMCI_Uses_shm(void);
int ARMCI_Uses_shm_grp(ARMCI_Group *group);

/* The domains are the nodes, if those are runs of ranks of one length. Otherwise each rank is a
 * domain. A negative `domain` means this rank's own. */

enum armci_domain_e { ARMCI_DOMAIN_SMP };
typedef int armci_domain_t;

int armci_domain_count(armci_domain_t kind);
int armci_domain_id(armci_domain_t kind, int rank);
int armci_domain_my_id(armci_domain_t kind);
int armci_domain_nprocs(armci_domain_t kind, int domain);
int armci_domain_glob_proc_id(armci_domain_t kind, int domain, int rank_in_domain);
int armci_domain_same_id(armci_domain_t kind, int rank);

#ifdef __cplusplus
}
#endif

#include "message.h"

#endif
