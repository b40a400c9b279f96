/* What the standard leaves open, and programs that were written on MPICH rely on. Two ranks. */
#include "together.h"

static int deletions;

static int free_own_key(MPI_Comm comm, int key, void *value, void *state) {
    return deletions++, MPI_Comm_free_keyval(&key);
}

static void a_key_can_be_freed_again_while_it_is_in_use(void) {
    MPI_Comm copies[2];
    int key, same;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, NULL);
    for (int at = 0; at < 2; at++) {
        MPI_Comm_dup(MPI_COMM_SELF, copies + at), MPI_Comm_set_attr(copies[at], key, NULL);
    }
    same = key;
    MPI_Comm_free_keyval(&key), MPI_Comm_free(copies), MPI_Comm_free(copies + 1);
    EXPECT(deletions == 2 && key == MPI_KEYVAL_INVALID);
#ifndef MPICH
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_KEYVAL, MPI_Comm_free_keyval(&same));
#endif
}

static void one_access_crosses_adjacent_attachments(void) {
    enum { PART = 1500 };
    static int memory[3 * PART], values[2 * PART];
    MPI_Aint own, theirs;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int part = 2; part >= 0; part--) MPI_Win_attach(win, memory + part * PART, sizeof memory / 3);
    MPI_Get_address(memory + 7, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, !rank, 0, &theirs, 1, MPI_AINT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int at = 0; at < 2 * PART; at++) values[at] = at;
    MPI_Win_fence(0, win);
    MPI_Put(values, 2 * PART, MPI_INT, !rank, theirs, 2 * PART, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(values, 2 * PART, MPI_INT, !rank, theirs, 2 * PART, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < 2 * PART; at++) EXPECT(memory[7 + at] == 2 * at);
    MPI_Win_detach(win, memory + PART);
#ifndef MPICH /* Now there is a gap. */
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_SHARED, !rank, 0, win);
    int code = MPI_Get(values, 2 * PART, MPI_INT, !rank, theirs, 2 * PART, MPI_INT, win);
    REFUSED(MPI_ERR_RMA_RANGE, code ? code : MPI_Win_flush(!rank, win));
    MPI_Win_unlock(!rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    MPI_Win_detach(win, memory), MPI_Win_detach(win, memory + 2 * PART);
    MPI_Win_free(&win);
}

static void an_empty_message_needs_no_datatype_and_its_status_has_no_error(void) {
    MPI_Request request;
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Irecv(NULL, 0, MPI_DATATYPE_NULL, !rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(NULL, 0, MPI_DATATYPE_NULL, !rank, 0, MPI_COMM_WORLD);
    MPI_Waitall(1, &request, &status);
    EXPECT(status.MPI_ERROR == MPI_SUCCESS);
}

#define LOGICAL(type, datatype, op, second, third) \
    do { \
        type own[] = {-0.0, rank * 0.5, 3 + rank}, result[3]; \
        MPI_Allreduce(own, result, 3, datatype, op, MPI_COMM_WORLD); \
        EXPECT(result[0] == 0 && result[1] == second && result[2] == third); \
    } while (0)

static void logical_operations_take_floats(void) {
    LOGICAL(float, MPI_FLOAT, MPI_LXOR, 1, 0);
    LOGICAL(long double, MPI_LONG_DOUBLE, MPI_LXOR, 1, 0);
#ifndef MPICH /* It has only that one. */
    LOGICAL(double, MPI_DOUBLE, MPI_LAND, 0, 1);
    LOGICAL(double, MPI_DOUBLE, MPI_LOR, 1, 1);
#endif
}

int main(void) {
    begin();
    a_key_can_be_freed_again_while_it_is_in_use();
    an_empty_message_needs_no_datatype_and_its_status_has_no_error();
    logical_operations_take_floats();
    one_access_crosses_adjacent_attachments();
    return end();
}
