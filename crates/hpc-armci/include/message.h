/* ARMCI's messages and collectives, as hpc-armci provides them. See armci.h for the conventions. */

#ifndef HPC_ARMCI_MESSAGE_H
#define HPC_ARMCI_MESSAGE_H

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A collective runs over all ranks of its group, over those in the caller's domain, or over the
 * first of each domain. In that last scope the others need not call, and nothing happens if they do.
 * A call without a group is on the world group, and one with `clus` in its name is on SCOPE_NODE. */
enum armci_scope_e { SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS };

enum armci_type_e { ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE };

/* These return this rank, the number of ranks, and the seconds since some fixed time. */
int armci_msg_me(void);
int armci_msg_nproc(void);
double armci_timer(void);
/* Ends the job, as ARMCI_Error does. */
void armci_msg_abort(int code);

/* A send may wait for its receive. No tag is negative. `bytes` gets the length, unless it is NULL. */
void armci_msg_snd(int tag, void *buffer, int bytes, int rank);
void armci_msg_rcv(int tag, void *buffer, int room, int *bytes, int rank);
/* Returns the sender. */
int armci_msg_rcvany(int tag, void *buffer, int room, int *bytes);

/* Unlike ARMCI_Barrier, these complete no transfers. */
void armci_msg_barrier(void);
void armci_msg_group_barrier(ARMCI_Group *group);

/* This rank's relatives in a binary tree over the scope, with -1 for those that it lacks. Local. */
void armci_msg_bintree(int scope, int *root, int *parent, int *left, int *right);

/* Broadcasts. The `root` is an absolute rank. Without one, it is the domain's first. */
void armci_msg_bcast(void *buffer, int bytes, int root);
void armci_msg_brdcst(void *buffer, int bytes, int root);
void armci_msg_bcast_scope(int scope, void *buffer, int bytes, int root);
void armci_msg_group_bcast_scope(int scope, void *buffer, int bytes, int root, ARMCI_Group *group);
void armci_msg_clus_brdcst(void *buffer, int bytes);

/* Reductions in place, whose result all ranks get. The operations are "+", "*", "min", "max",
 * "absmin" and "absmax". Integers also have "&&" or "land", "||" or "lor", "&" or "band", and
 * "|", "bor" or "or". */
void armci_msg_gop_scope(int scope, void *values, int count, char *operation, int type);
void armci_msg_group_gop_scope(int scope, void *values, int count, char *operation, int type,
                               ARMCI_Group *group);
void armci_msg_reduce(void *values, int count, char *operation, int type);
void armci_msg_reduce_scope(int scope, void *values, int count, char *operation, int type);

void armci_msg_igop(int *values, int count, char *operation);
void armci_msg_lgop(long *values, int count, char *operation);
void armci_msg_llgop(long long *values, int count, char *operation);
void armci_msg_fgop(float *values, int count, char *operation);
void armci_msg_dgop(double *values, int count, char *operation);

void armci_msg_group_igop(int *values, int count, char *operation, ARMCI_Group *group);
void armci_msg_group_lgop(long *values, int count, char *operation, ARMCI_Group *group);
void armci_msg_group_llgop(long long *values, int count, char *operation, ARMCI_Group *group);
void armci_msg_group_fgop(float *values, int count, char *operation, ARMCI_Group *group);
void armci_msg_group_dgop(double *values, int count, char *operation, ARMCI_Group *group);

void armci_msg_clus_igop(int *values, int count, char *operation);
void armci_msg_clus_lgop(long *values, int count, char *operation);
void armci_msg_clus_llgop(long long *values, int count, char *operation);
void armci_msg_clus_fgop(float *values, int count, char *operation);
void armci_msg_clus_dgop(double *values, int count, char *operation);

/* Each record starts with a value of `type`. All ranks get the one with the "min" or "max" value,
 * among the ranks that contribute. In a tie the lowest rank wins. */
void armci_msg_sel(void *record, int bytes, char *operation, int type, int contributes);
void armci_msg_sel_scope(int scope, void *record, int bytes, char *operation, int type,
                         int contributes);

#ifdef __cplusplus
}
#endif

#endif
