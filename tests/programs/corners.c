/* Corners of the standard: truncated and cancelled messages, and a grid of no axes. Two ranks. */
#include "together.h"

#define WORLD MPI_COMM_WORLD

enum { LONG = 20000 };
static int other, in[LONG], out[LONG];

/* By whichever call a truncated receive ends, its status says whose message it was. */
static void a_truncated_message_has_its_envelope(int count) {
    for (int way = 0; way < 9; way++) {
        MPI_Request send, request;
        MPI_Message message;
        MPI_Status status = {0};
        int code, flag = 0, index, tag = 70 + way, any = MPI_ANY_SOURCE;
        MPI_Isend(out, count, MPI_INT, other, tag, WORLD, &send);
        if (way >= 3)
            MPI_Irecv(in, count - 1, MPI_INT, any, MPI_ANY_TAG, WORLD, &request);
        switch (way) {
        case 0: code = MPI_Recv(in, count - 1, MPI_INT, any, MPI_ANY_TAG, WORLD, &status); break;
        case 1:
            code = MPI_Sendrecv(out, 0, MPI_INT, MPI_PROC_NULL, 0, in, count - 1, MPI_INT, any,
                                MPI_ANY_TAG, WORLD, &status);
            break;
        case 2:
            MPI_Mprobe(any, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
            code = MPI_Mrecv(in, count - 1, MPI_INT, &message, &status);
            break;
        case 3: code = MPI_Wait(&request, &status); break;
        case 4: code = MPI_Waitany(1, &request, &index, &status); break;
        case 5: code = MPI_Waitall(1, &request, &status); break;
        case 6: code = MPI_Waitsome(1, &request, &flag, &index, &status); break;
        case 7: do code = MPI_Test(&request, &flag, &status); while (!code && !flag); break;
        default: do code = MPI_Testall(1, &request, &flag, &status); while (!code && !flag);
        }
        if (class_of(code) == MPI_ERR_IN_STATUS)
            code = status.MPI_ERROR;
        EXPECT(class_of(code) == MPI_ERR_TRUNCATE);
        EXPECT(status.MPI_SOURCE == other && status.MPI_TAG == tag);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

#ifndef MPICH /* It cancels no send, and gives a grid of no axes only to rank 0. */
static int is_cancelled(MPI_Request *request) {
    MPI_Status status;
    int flag;
    MPI_Cancel(request), MPI_Cancel(request);
    MPI_Wait(request, &status), MPI_Test_cancelled(&status, &flag);
    return flag;
}

static void a_send_is_either_cancelled_or_received(int count, int is_buffered) {
    static char space[4 * (sizeof out + MPI_BSEND_OVERHEAD)];
    MPI_Request sends[3];
    int is_there;
    out[1] = 1, out[2] = 2;
    MPI_Buffer_attach(space, sizeof space);
    for (int at = 0; at < 3; at++) {
        (is_buffered ? MPI_Ibsend : MPI_Isend)(out + at, count, MPI_INT, other, 1, WORLD, sends + at);
    }
    EXPECT(is_cancelled(sends + 1));
    MPI_Barrier(WORLD);
    for (int at = 0; at < 3; at += 2) {
        MPI_Recv(in, count, MPI_INT, other, 1, WORLD, MPI_STATUS_IGNORE);
        EXPECT(in[0] == at);
    }
    MPI_Barrier(WORLD);
    EXPECT(!is_cancelled(sends) && !is_cancelled(sends + 2));
    MPI_Iprobe(other, 1, WORLD, &is_there, MPI_STATUS_IGNORE);
    EXPECT(!is_there);
    MPI_Buffer_detach(&(void *){0}, &count);
    MPI_Barrier(WORLD);
}

/* Under a small limit on buffers, the last exchange would be a deadlock if they did. */
static void cancelled_messages_take_no_buffers(void) {
    for (int turn = 0; turn < 300; turn++) {
        MPI_Request send;
        MPI_Isend(out, 200, MPI_INT, other, 2, WORLD, &send);
        EXPECT(is_cancelled(&send));
    }
    MPI_Barrier(WORLD);
    MPI_Send(out, 200, MPI_INT, other, 3, WORLD);
    MPI_Recv(in, 200, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE);
}

static void a_grid_that_keeps_no_axis_gives_every_rank_a_communicator(void) {
    MPI_Comm grid, point;
    int axes, likeness;
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){0, 1}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 0}, &point);
    EXPECT(point != MPI_COMM_NULL);
    MPI_Cartdim_get(point, &axes), MPI_Comm_compare(point, MPI_COMM_SELF, &likeness);
    EXPECT(axes == 0 && likeness == MPI_CONGRUENT);
    MPI_Comm_free(&point), MPI_Comm_free(&grid);
}
#endif

int main(void) {
    begin();
    other = 1 - rank;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    a_truncated_message_has_its_envelope(2);
    a_truncated_message_has_its_envelope(LONG);
#ifndef MPICH
    a_send_is_either_cancelled_or_received(1, 0);
    a_send_is_either_cancelled_or_received(1, 1);
    a_send_is_either_cancelled_or_received(LONG - 2, 1);
    cancelled_messages_take_no_buffers();
    a_grid_that_keeps_no_axis_gives_every_rank_a_communicator();
#endif
    return end();
}
