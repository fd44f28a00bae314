/* MPICH 4 over TCP often hangs in MPI_Finalize, in plain C programs too. It does not once every
 * pair of ranks has talked and the line has gone quiet. The test runner preloads this there. */
#include <mpi.h>
#include <unistd.h>

static int settle(MPI_Comm self, int key, void *value, void *state) {
    int rank, size;
    char out = 0, in;
    MPI_Comm comm;
    PMPI_Comm_dup(MPI_COMM_WORLD, &comm);
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    for (int step = 1; step < size; step++)
        PMPI_Sendrecv(&out, 1, MPI_CHAR, (rank + step) % size, 0, &in, 1, MPI_CHAR,
                      (rank + size - step) % size, 0, comm, MPI_STATUS_IGNORE);
    PMPI_Barrier(comm);
    PMPI_Comm_free(&comm);
    usleep(50000);
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF newest first, so this one comes after the
 * library's own farewell. */
static int settle_at_the_end(int status) {
    int key;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, settle, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return status;
}

int MPI_Init(int *argc, char ***argv) { return settle_at_the_end(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return settle_at_the_end(PMPI_Init_thread(argc, argv, required, provided));
}
