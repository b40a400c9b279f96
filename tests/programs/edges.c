/* Operations on nothing, and the removal of error codes. Two ranks. */
#include "together.h"

static void an_empty_partition_comes_only_once_it_is_ready(void) {
    MPI_Request request;
    int has_come = 0;
    if (rank == 0) MPI_Psend_init(NULL, 2, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0) MPI_Pready(1, request);
    while (rank == 1 && !has_come) MPI_Parrived(request, 1, &has_come);
    if (rank == 1) MPI_Parrived(request, 0, &has_come);
    EXPECT(!has_come);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_Request_free(&request);
}

static void any_operation_accumulates_no_values(void) {
    char own = 1, given = 2, got = 3;
    MPI_Win win;
    MPI_Win_create(&own, 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    EXPECT(!MPI_Get_accumulate(&given, 0, MPI_BYTE, &got, 0, MPI_BYTE, !rank, 0, 0, MPI_BYTE, MPI_SUM, win));
    REFUSED(MPI_ERR_OP, MPI_Accumulate(&given, 1, MPI_BYTE, !rank, 0, 1, MPI_BYTE, MPI_SUM, win));
    MPI_Win_fence(0, win);
    EXPECT(own == 1 && got == 3);
    MPI_Win_free(&win);
}

static void the_first_part_of_a_window_is_not_another_ranks_own(void) {
    char own, *base;
    int unit;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Win_create(&own, 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base);
    EXPECT(rank == 0 ? bytes == 1 && base == &own : bytes == 0);
    MPI_Win_free(&win);
}

static void strings_go_before_codes_and_codes_before_classes(void) {
    int class, code;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "ours");
    REFUSED(MPI_ERR_OTHER, MPI_Remove_error_class(class));
    REFUSED(MPI_ERR_OTHER, MPI_Remove_error_code(code));
    EXPECT(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) && !MPI_Remove_error_class(class));
    REFUSED(MPI_ERR_ARG, MPI_Remove_error_class(class));
}

int main(void) {
    begin();
    an_empty_partition_comes_only_once_it_is_ready();
    any_operation_accumulates_no_values();
    the_first_part_of_a_window_is_not_another_ranks_own();
    strings_go_before_codes_and_codes_before_classes();
    return end();
}
