/* steady PATTERN BYTES, on two ranks beside process/count_allocations.c: prints how many blocks
 * midplane allocates in 1,000 rounds of the pattern, after as many to warm up. */
#define _GNU_SOURCE
#include "expect.h"
#include <dlfcn.h>

enum { ROUNDS = 1000, MOST = 256 };

static int rank, bytes;
static unsigned char out[MOST], in[MOST];

static void ping_pong(void)
{
    if (rank == 1)
        MPI_Recv(in, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(out, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Recv(in, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void exchange(void)
{
    MPI_Request requests[2];
    MPI_Irecv(in, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* Each group is a new block, which shows that the count works. */
static void ping_pong_with_groups(void)
{
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    MPI_Group_free(&group);
    ping_pong();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long (*allocations)(void) = (long (*)(void))dlsym(RTLD_DEFAULT, "allocations"), before = 0;
    void (*pattern)(void) = ping_pong;
    if (strcmp(argv[1], "exchange") == 0)
        pattern = exchange;
    if (strcmp(argv[1], "groups") == 0)
        pattern = ping_pong_with_groups;
    bytes = atoi(argv[2]);
    EXPECT(allocations && bytes <= MOST);
    for (int round = -ROUNDS; round <= ROUNDS; round++) {
        if (round == 0)
            before = allocations();
        if (round == ROUNDS && rank == 0)
            printf("%ld\n", allocations() - before);
        out[0] = out[bytes - 1] = round + rank;
        pattern();
        EXPECT(in[0] == (unsigned char)(round + 1 - rank) && in[bytes - 1] == in[0]);
    }
    MPI_Finalize();
    return 0;
}
