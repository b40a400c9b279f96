/* Groups, new communicators, intercommunicators and topologies, on 6 ranks. */
#include "together.h"

#define WORLD MPI_COMM_WORLD
#define LIST(...) ((int[]){__VA_ARGS__})
#define SAME(found, ...) EXPECT(!memcmp(found, LIST(__VA_ARGS__), sizeof LIST(__VA_ARGS__)))
static MPI_Group everyone;
static int got[MOST], count, how;

/* Puts a group's ranks in the world in `got`, and their number in `count`, and frees it. */
static void list(MPI_Group *group) {
    MPI_Group_size(*group, &count);
    MPI_Group_translate_ranks(*group, count, LIST(0, 1, 2, 3, 4, 5), everyone, got);
    MPI_Group_free(group);
    EXPECT(*group == MPI_GROUP_NULL);
}

static void roll_call(MPI_Comm *comm) {
    MPI_Allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, *comm);
    MPI_Comm_free(comm);
    EXPECT(*comm == MPI_COMM_NULL);
}

static void groups(void) {
    MPI_Group odd, few, made;
    MPI_Comm comm;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{5, 0, -2}}, &odd);
    MPI_Group_incl(everyone, 2, LIST(2, 3), &few);
    MPI_Group_union(odd, few, &made), list(&made);
    SAME(got, 5, 3, 1, 2);
    MPI_Group_difference(odd, few, &made), list(&made);
    SAME(got, 5, 1);
    MPI_Group_intersection(odd, few, &made), list(&made);
    EXPECT(count == 1 && got[0] == 3);
    MPI_Group_range_excl(everyone, 1, (int[][3]){{0, 4, 2}}, &made);
    MPI_Group_compare(made, odd, &how), list(&made);
    EXPECT(how == MPI_SIMILAR);
    MPI_Group_excl(few, 2, LIST(1, 0), &made);
    EXPECT(made == MPI_GROUP_EMPTY);
    MPI_Group_translate_ranks(everyone, 3, LIST(0, MPI_PROC_NULL, 1), odd, got);
    SAME(got, MPI_UNDEFINED, MPI_PROC_NULL, 2);
    REFUSED(MPI_ERR_RANK, MPI_Group_incl(everyone, 2, LIST(1, 1), &made));
    REFUSED(MPI_ERR_RANK, MPI_Group_incl(everyone, 1, LIST(6), &made));

    MPI_Comm_create(WORLD, few, &comm);
    EXPECT((comm == MPI_COMM_NULL) == (rank / 2 != 1));
    if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
    if (rank % 2) {
        MPI_Comm_create_group(WORLD, odd, 3, &comm), roll_call(&comm);
        SAME(got, 5, 3, 1);
    }
    MPI_Request request;
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(comm, WORLD, &how), roll_call(&comm);
    EXPECT(how == MPI_CONGRUENT && got[4] == 4);
    MPI_Group_free(&odd), MPI_Group_free(&few);
}

/* Ranks 0 and 1 face ranks 2 to 5. */
static void two_sides(void) {
    int high = rank > 1, place = high ? rank - 2 : rank, sum;
    MPI_Comm side, both, made;
    MPI_Group group;
    MPI_Comm_split(WORLD, high, 0, &side);
    MPI_Intercomm_create(side, 1, WORLD, high ? 1 : 3, 8, &both);
    MPI_Comm_remote_group(both, &group), list(&group);
    EXPECT(count == (high ? 2 : 4) && got[0] == (high ? 0 : 2));
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, both);
    EXPECT(sum == (high ? 1 : 14));
    int root = high ? 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Gatherv(&rank, 1, MPI_INT, got, LIST(1, 1, 1, 1), LIST(3, 2, 1, 0), MPI_INT, root, both);
    if (rank == 1) SAME(got, 5, 4, 3, 2);
    MPI_Scatter(got, 1, MPI_INT, &sum, 1, MPI_INT, root, both);
    EXPECT(!high || sum == 7 - rank);
    MPI_Reduce_scatter_block(LIST(1, 2, 3, 4), got, high ? 1 : 2, MPI_INT, MPI_SUM, both);
    EXPECT(got[0] == (high ? 2 * (place + 1) : 4 * (2 * place + 1)));
    MPI_Comm_split(both, rank % 2, -rank, &made), roll_call(&made);
    EXPECT(got[0] == (high ? 0 : 4) + rank % 2);
    MPI_Intercomm_merge(both, !high, &made), roll_call(&made);
    SAME(got, 2, 3, 4, 5, 0, 1);
    REFUSED(MPI_ERR_COMM, MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, both));
    REFUSED(MPI_ERR_COMM, MPI_Comm_remote_size(side, &count));
    MPI_Group ours;
    MPI_Comm_group(side, &ours), MPI_Comm_remote_group(both, &group);
    MPI_Intercomm_create_from_groups(ours, 0, group, 0, "again", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                     &made);
    MPI_Comm_compare(made, both, &how), roll_call(&made);
    EXPECT(how == MPI_CONGRUENT && got[1] == (high ? 1 : 3));
    MPI_Group_free(&ours), MPI_Group_free(&group);
    MPI_Comm_free(&both), MPI_Comm_free(&side);
}

static void grid(void) {
    int dims[2] = {0, 0}, row = rank / 2, column = rank % 2, from, to;
    MPI_Comm made, cart, line;
    MPI_Dims_create(6, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, LIST(0, 1), 0, &made);
    MPI_Comm_dup(made, &cart), MPI_Comm_free(&made);
    MPI_Cart_get(cart, 2, got, got + 2, got + 4);
    SAME(got, 3, 2, 0, 1, row, column);
    MPI_Cart_rank(cart, LIST(1, -1), &to);
    EXPECT(to == 3);
    MPI_Cart_shift(cart, 0, 1, &from, &to);
    EXPECT(from == (row ? rank - 2 : MPI_PROC_NULL) && to == (row < 2 ? rank + 2 : MPI_PROC_NULL));
    int send[4] = {10 * rank, 10 * rank + 1, 10 * rank + 2, 10 * rank + 3}, other = 10 * (rank ^ 1);
    got[0] = got[1] = -1;
    MPI_Neighbor_alltoall(send, 1, MPI_INT, got, 1, MPI_INT, cart);
    SAME(got, row ? 10 * from + 1 : -1, row < 2 ? 10 * to : -1, other + 3, other + 2);
    MPI_Cart_sub(cart, LIST(1, 0), &line), roll_call(&line);
    SAME(got, column, column + 2, column + 4);
    REFUSED(MPI_ERR_TOPOLOGY, MPI_Cart_shift(WORLD, 0, 1, &from, &to));
    REFUSED(MPI_ERR_DIMS, MPI_Dims_create(7, 2, LIST(2, 0)));
    MPI_Comm_free(&cart);
}

static void least_spread(void) {
    for (int ranks = 1; ranks < 400; ranks++) {
        int dims[3] = {0, 0, 0}, least = ranks;
        for (int a = 1; a * a * a <= ranks; a++)
            for (int b = a; a * b * b <= ranks; b++)
                if (ranks % (a * b) == 0 && ranks / (a * b) - a < least) least = ranks / (a * b) - a;
        MPI_Dims_create(ranks, 3, dims);
        EXPECT(dims[0] * dims[1] * dims[2] == ranks && dims[0] - dims[2] == least);
        EXPECT(dims[0] >= dims[1] && dims[1] >= dims[2]);
    }
}

static void graphs(void) {
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 3, LIST(2, 3, 4), LIST(2, 1, 0, 0), 0, &graph);
    EXPECT((graph == MPI_COMM_NULL) == (rank > 2));
    if (rank < 3) {
        MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, graph);
        if (rank == 0) SAME(got, 2, 1);
        MPI_Graph_neighbors_count(graph, 2, &count);
        EXPECT(count == 1);
        MPI_Comm_free(&graph);
    }
    /* Each rank gives an edge of a ring that it is at neither end of. */
    int from = (rank + 2) % 6, to = (rank + 3) % 6, in, out, weighted;
    MPI_Dist_graph_create(WORLD, 1, &from, LIST(1), &to, LIST(50 + from), MPI_INFO_NULL, 0, &graph);
    MPI_Topo_test(graph, &how);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT(how == MPI_DIST_GRAPH && in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(graph, 1, got, got + 1, 1, got + 2, got + 3);
    SAME(got, (rank + 5) % 6, 50 + (rank + 5) % 6, (rank + 1) % 6, 50 + rank);
    MPI_Request request;
    MPI_Ineighbor_alltoallv(&rank, LIST(1), LIST(0), MPI_INT, got, LIST(1), LIST(7), MPI_INT, graph,
                            &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(got[7] == (rank + 5) % 6);
    MPI_Comm_free(&graph);
}

int main(void) {
    begin();
    EXPECT(size == 6);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(WORLD, &everyone);
    groups();
    two_sides();
    grid();
    least_spread();
    graphs();
    MPI_Group_free(&everyone);
    return end();
}
