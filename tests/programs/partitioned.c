/* Partitioned sends from rank 0 to rank 1. With the argument `time`, it prints when the data has
   come if each partition leaves as it is made, if all leave at the end, and in one plain message. */
#include "together.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LONG = 24 * 1000 };
static int data[2 * LONG];

static MPI_Request prepare(int *start, int partitions, int count, MPI_Datatype type, int tag) {
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(start, partitions, count, type, 1, tag, WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(start, partitions, count, type, 0, tag, WORLD, MPI_INFO_NULL, &request);
    return request;
}

/* The receiver's values lie in threes, with `gap` between them, so a message may end inside one. */
static void each_side_divides_as_it_likes(int total, int sent, int received, int gap) {
    MPI_Datatype three;
    MPI_Status status;
    int count, each = total / received, has_come;
    MPI_Type_vector(3, 1, 1 + gap, MPI_INT, &three), MPI_Type_commit(&three);
    MPI_Request request = rank == 0 ? prepare(data, sent, total / sent, MPI_INT, 5)
                                    : prepare(data, received, each / 3, three, 5);
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        for (int part = sent - 1; rank == 0 && part >= 0; part--) {
            for (int at = part * total / sent; at < (part + 1) * total / sent; at++) data[at] = at + round;
            MPI_Pready(part, request);
        }
        for (int at = 0; rank == 1 && at < total; at++) {
            if (round < 2 && at % each == 0) do MPI_Parrived(request, at / each, &has_come); while (!has_come);
            if (round == 2 && at == 0) MPI_Request_get_status(request, &has_come, IGNORE), MPI_Wait(&request, &status);
            EXPECT(data[at / 3 * (3 + 2 * gap) + at % 3 * (1 + gap)] == at + round);
        }
        if (rank == 0 || round < 2) MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        EXPECT(rank == 0 || (status.MPI_SOURCE == 0 && status.MPI_TAG == 5 && count == total));
    }
    MPI_Request_free(&request), MPI_Type_free(&three);
}

static void requests_pair_in_the_order_of_their_making(void) {
    int values[] = {10, 11, 20, 21, 30};
    if (rank == 1) memset(values, 0, sizeof values);
    MPI_Request first = prepare(values, 2, 1, MPI_INT, 7), second = prepare(values + 2, 2, 1, MPI_INT, 7);
    MPI_Start(rank ? &first : &second), MPI_Start(rank ? &second : &first);
    if (rank == 0) {
        MPI_Pready_range(0, 1, second), MPI_Pready_list(2, (int[]){1, 0}, first);
        MPI_Send(values + 4, 1, MPI_INT, 1, 7, WORLD);
    } else {
        MPI_Recv(values + 4, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    }
    MPI_Waitall(2, (MPI_Request[]){first, second}, (MPI_Status[2]){0});
    EXPECT(!memcmp(values, (int[]){10, 11, 20, 21, 30}, sizeof values));
    MPI_Request_free(&first), MPI_Request_free(&second);
}

/* MPICH 4.0 sends nothing until all partitions are ready, and checks less. */
#if MPI_VERSION >= 5
static void one_partition_comes_before_the_next_is_ready(void) {
    MPI_Request request = prepare(data, 2, LONG, MPI_INT, 0);
    int is_done = 0;
    MPI_Start(&request);
    if (rank == 0) MPI_Pready(1, request);
    while (rank == 1 && !is_done) MPI_Parrived(request, 1, &is_done);
    if (rank == 1) MPI_Parrived(request, 0, &is_done);
    else MPI_Test(&request, &is_done, IGNORE);
    EXPECT(!is_done);
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Pready(0, request);
    MPI_Wait(&request, IGNORE), MPI_Request_free(&request);
}

static void mistakes_are_refused(void) {
    MPI_Status status;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Request request = prepare(data, 2, rank ? 1 : LONG, MPI_INT, 3);
    REFUSED(MPI_ERR_REQUEST, MPI_Pready(0, request));
    MPI_Start(&request);
    REFUSED(MPI_ERR_REQUEST, MPI_Cancel(&request));
    REFUSED(MPI_ERR_REQUEST, MPI_Request_free(&request));
    if (rank == 0) {
        REFUSED(MPI_ERR_ARG, MPI_Pready_range(0, 2, request));
        MPI_Pready(0, request);
        REFUSED(MPI_ERR_ARG, MPI_Pready(0, request));
        REFUSED(MPI_ERR_REQUEST, MPI_Wait(&request, IGNORE));
        MPI_Pready(1, request);
    }
    REFUSED((rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS), MPI_Wait(&request, &status));
    EXPECT(rank == 0 || (status.MPI_SOURCE == 0 && status.MPI_TAG == 3));
    MPI_Request_free(&request);
    REFUSED(MPI_ERR_RANK, MPI_Precv_init(data, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &request));
    MPI_Precv_init(data, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request), MPI_Wait(&request, &status), MPI_Request_free(&request);
    EXPECT(status.MPI_SOURCE == MPI_PROC_NULL);
}

static void time_each_way(void) {
    enum { PARTS = 8 };
    MPI_Request request = prepare(data, PARTS, 2 * LONG / PARTS, MPI_INT, 0);
    for (int way = 0; way < 3; way++) {
        MPI_Barrier(WORLD);
        double began = MPI_Wtime();
        if (way < 2) MPI_Start(&request);
        for (int part = 0; rank == 0 && part < PARTS; part++) {
            MPIX_Charge_time(200e-6);
            if (way == 0) MPI_Pready(part, request);
        }
        if (way == 1 && rank == 0) MPI_Pready_range(0, PARTS - 1, request);
        if (way < 2) MPI_Wait(&request, IGNORE);
        else if (rank == 0) MPI_Send(data, 2 * LONG, MPI_INT, 1, 0, WORLD);
        else MPI_Recv(data, 2 * LONG, MPI_INT, 0, 0, WORLD, IGNORE);
        if (rank == 1) printf("%f\n", 1e6 * (MPI_Wtime() - began) - PARTS * 200);
    }
    MPI_Request_free(&request);
}
#endif

int main(int argc, char **argv) {
    begin();
#if MPI_VERSION >= 5
    if (argc > 1) return time_each_way(), MPI_Finalize();
    one_partition_comes_before_the_next_is_ready();
    mistakes_are_refused();
#endif
    for (int total = 24; total <= LONG; total *= 1000) {
        for (int gap = 0; gap < 2; gap++) {
            each_side_divides_as_it_likes(total, 4, 4, gap);
            each_side_divides_as_it_likes(total, 1, 8, gap);
            each_side_divides_as_it_likes(total, 6, 2, gap);
        }
    }
    requests_pair_in_the_order_of_their_making();
    return end();
}
