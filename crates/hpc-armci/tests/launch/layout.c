/* Prints all that a compiled program knows of ARMCI's types and constants. */

#include <armci.h>
#include <stddef.h>
#include <stdio.h>

#define SHOW(VALUE) printf("%s = %ld\n", #VALUE, (long)(VALUE))
#define TYPE(NAME) SHOW(sizeof(NAME)), SHOW(_Alignof(NAME))
#define FIELD(NAME, MEMBER) SHOW(offsetof(NAME, MEMBER)), SHOW(sizeof((NAME *)0)->MEMBER)

int main(void) {
    TYPE(armci_size_t), TYPE(armci_domain_t);
    TYPE(armci_hdl_t), FIELD(armci_hdl_t, target), FIELD(armci_hdl_t, aggregate);
    TYPE(armci_giov_t), FIELD(armci_giov_t, src_ptr_array), FIELD(armci_giov_t, dst_ptr_array);
    FIELD(armci_giov_t, bytes), FIELD(armci_giov_t, ptr_array_len);
    TYPE(ARMCI_Group), FIELD(ARMCI_Group, comm), FIELD(ARMCI_Group, noncoll_pgroup_comm);
    FIELD(ARMCI_Group, grp_to_abs), FIELD(ARMCI_Group, abs_to_grp);
    FIELD(ARMCI_Group, rank), FIELD(ARMCI_Group, size);
    SHOW(ARMCI_ACC_INT), SHOW(ARMCI_ACC_LNG), SHOW(ARMCI_ACC_FLT), SHOW(ARMCI_ACC_DBL);
    SHOW(ARMCI_ACC_CPL), SHOW(ARMCI_ACC_DCP), SHOW(ARMCI_DOMAIN_SMP);
    SHOW(ARMCI_FETCH_AND_ADD), SHOW(ARMCI_FETCH_AND_ADD_LONG), SHOW(ARMCI_SWAP), SHOW(ARMCI_SWAP_LONG);
    SHOW(SCOPE_ALL), SHOW(SCOPE_NODE), SHOW(SCOPE_MASTERS);
    SHOW(ARMCI_INT), SHOW(ARMCI_LONG), SHOW(ARMCI_LONG_LONG), SHOW(ARMCI_FLOAT), SHOW(ARMCI_DOUBLE);
    return 0;
}
