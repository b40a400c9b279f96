/* The even ranks serve at a published port, and each odd rank connects to it in turn. */
#include "together.h"

#define NONE MPI_INFO_NULL

int main(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm side, both;
    begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_NAME, MPI_Lookup_name("service", NONE, port));
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 ? rank : 0, 0, &side);
    REFUSED(MPI_ERR_PORT, MPI_Comm_accept("nowhere", NONE, 0, side, &both));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2) {
        MPI_Open_port(NONE, port), MPI_Publish_name("service", NONE, port);
        REFUSED(MPI_ERR_SERVICE, MPI_Publish_name("service", NONE, port));
    }
    int clients = 0, servers = (size + 1) / 2, remote, sum;
    for (int turn = 0; turn < (rank % 2 ? 1 : size / 2); turn++) {
        while (rank % 2 && MPI_Lookup_name("service", NONE, port)) continue;
        EXPECT(!(rank % 2 ? MPI_Comm_connect(port, NONE, 0, side, &both)
                          : MPI_Comm_accept(port, NONE, 1, side, &both)));
        MPI_Comm_remote_size(both, &remote);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, both);
        EXPECT(rank % 2 ? remote == servers && sum == servers * (servers - 1) : remote == 1);
        clients += sum;
        MPI_Comm_disconnect(&both);
        EXPECT(both == MPI_COMM_NULL);
    }
    EXPECT(rank % 2 || clients == size / 2 * (size / 2));
    if (rank == 2) {
        REFUSED(MPI_ERR_SERVICE, MPI_Unpublish_name("service", NONE, "another"));
        EXPECT(!MPI_Unpublish_name("service", NONE, port) && !MPI_Close_port(port));
        REFUSED(MPI_ERR_PORT, MPI_Close_port(port));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    REFUSED(MPI_ERR_PORT, MPI_Comm_connect(port, NONE, 0, side, &both));
    REFUSED(MPI_ERR_NAME, MPI_Lookup_name("service", NONE, port));
    MPI_Comm_free(&side);
    return end();
}
