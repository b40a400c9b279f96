/* Point-to-point calls between two ranks. It passes on a real MPI too. */
#include "expect.h"

#define WORLD MPI_COMM_WORLD
#define LONG 10000

static int rank, other, out[LONG], in[LONG];

static void fill(int count, int salt)
{
    for (int i = 0; i < count; i++)
        out[i] = salt + i, in[i] = -1;
}

static void expect_received(const MPI_Status *status, int count, int salt)
{
    int got;
    MPI_Get_count(status, MPI_INT, &got);
    EXPECT(got == count && status->MPI_SOURCE == other);
    for (int i = 0; i < count; i++)
        EXPECT(in[i] == salt + i);
}

static void every_mode(int count)
{
    int (*blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {
        MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    int (*requests[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend,     MPI_Issend,     MPI_Ibsend,     MPI_Irsend,
        MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    for (int way = 0; way < 12; way++) {
        MPI_Request both[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Status statuses[2];
        int size = count * sizeof(int) + MPI_BSEND_OVERHEAD;
        void *space = malloc(size);
        MPI_Buffer_attach(space, size);
        fill(count, way);
        MPI_Irecv(in, LONG, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &both[0]);
        MPI_Barrier(WORLD);
        if (way < 4)
            blocking[way](out, count, MPI_INT, other, way, WORLD);
        else
            requests[way - 4](out, count, MPI_INT, other, way, WORLD, &both[1]);
        if (way >= 8)
            MPI_Start(&both[1]);
        MPI_Waitall(2, both, statuses);
        expect_received(statuses, count, way);
        EXPECT(statuses[0].MPI_TAG == way && (both[1] != MPI_REQUEST_NULL) == (way >= 8));
        if (way >= 8)
            MPI_Request_free(&both[1]);
        MPI_Buffer_detach(&space, &size);
        free(space);
    }
}

static void polling_loops_end(int count)
{
    for (int way = 0; way < 6; way++) {
        MPI_Request send, receive = MPI_REQUEST_NULL;
        MPI_Message message;
        MPI_Status status;
        int done = 0, index;
        fill(count, way);
        MPI_Isend(out, count, MPI_INT, other, way, WORLD, &send);
        if (way >= 2)
            MPI_Irecv(in, count, MPI_INT, other, way, WORLD, &receive);
        while (!done)
            switch (way) {
            case 0: MPI_Iprobe(other, way, WORLD, &done, &status); break;
            case 1: MPI_Improbe(other, way, WORLD, &done, &message, &status); break;
            case 2: MPI_Test(&receive, &done, &status); break;
            case 3: MPI_Testall(1, &receive, &done, &status); break;
            case 4: MPI_Testany(1, &receive, &index, &done, &status); break;
            default: MPI_Testsome(1, &receive, &done, &index, &status);
            }
        if (way == 0)
            MPI_Recv(in, count, MPI_INT, other, way, WORLD, &status);
        if (way == 1)
            MPI_Mrecv(in, count, MPI_INT, &message, &status);
        expect_received(&status, count, way);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

static void a_matched_message_is_hidden_from_receives(void)
{
    int first = 1, second = 2, got;
    MPI_Request sends[2];
    MPI_Message message;
    MPI_Isend(&first, 1, MPI_INT, other, 0, WORLD, &sends[0]);
    MPI_Isend(&second, 1, MPI_INT, other, 0, WORLD, &sends[1]);
    MPI_Mprobe(other, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT(got == 2);
    MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT(got == 1 && message == MPI_MESSAGE_NULL);
    MPI_Wait(&sends[0], MPI_STATUS_IGNORE);
    MPI_Wait(&sends[1], MPI_STATUS_IGNORE);
}

static void cancelled_and_freed_receives(int count)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    fill(count, 5);
    MPI_Irecv(in, count, MPI_INT, other, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled);
    MPI_Irecv(in, count, MPI_INT, other, 5, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    MPI_Ssend(out, count, MPI_INT, other, 5, WORLD);
    MPI_Barrier(WORLD);
    EXPECT(in[count - 1] == 5 + count - 1);
}

static void replacing_and_nobody(int count)
{
    MPI_Status status;
    int got;
    for (int i = 0; i < count; i++)
        in[i] = rank + i;
    MPI_Sendrecv_replace(in, count, MPI_INT, other, 0, other, 0, WORLD, &status);
    expect_received(&status, count, other);
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &got);
    EXPECT(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && got == 0);
}

static void errors_have_their_classes(void)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EXPECT(class_of(MPI_Send(out, 1, MPI_INT, 2, 0, WORLD)) == MPI_ERR_RANK);
    EXPECT(class_of(MPI_Send(out, 1, MPI_INT, other, -7, WORLD)) == MPI_ERR_TAG);
    EXPECT(class_of(MPI_Send(out, -1, MPI_INT, other, 0, WORLD)) == MPI_ERR_COUNT);
    EXPECT(class_of(MPI_Send(NULL, 1, MPI_INT, other, 0, WORLD)) == MPI_ERR_BUFFER);
    EXPECT(class_of(MPI_Send(out, 1, MPI_DATATYPE_NULL, other, 0, WORLD)) == MPI_ERR_TYPE);
    MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, &request);
    MPI_Send(out, 2, MPI_INT, other, 0, WORLD);
    EXPECT(class_of(MPI_Waitall(1, &request, &status)) == MPI_ERR_IN_STATUS);
    EXPECT(class_of(status.MPI_ERROR) == MPI_ERR_TRUNCATE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    for (int count = 1; count <= LONG; count += LONG - 1) {
        every_mode(count);
        polling_loops_end(count);
        cancelled_and_freed_receives(count);
        replacing_and_nobody(count);
    }
    a_matched_message_is_hidden_from_receives();
    errors_have_their_classes();
    if (rank == 0)
        puts("ok");
    return MPI_Finalize();
}
