/* Prints what depends on the values of MPI's constants, as names, so that two ABIs must agree. */
#include "expect.h"

#define SAME(value, name) printf("%s %d\n", #name, (value) == name)

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    EXPECT(*type == MPI_2INT);
    for (int i = 0; i < 2 * *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    EXPECT(comm == MPI_COMM_WORLD);
    return *(char **)out = (char *)in + 1, *flag = 1, MPI_SUCCESS;
}

static void local(void)
{
    int value, flag, *pointer, key, integers[16], world = 0;
    MPI_Comm comm;
    MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, "ab");
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
    SAME(key, MPI_KEYVAL_INVALID);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, &pointer, &flag);
    SAME(*pointer, MPI_PROC_NULL);
    MPI_Query_thread(&value);
    SAME(value, MPI_THREAD_SERIALIZED);
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){0}, 0, &comm);
    MPI_Topo_test(comm, &value);
    SAME(value, MPI_CART);
    MPI_Comm_compare(comm, MPI_COMM_SELF, &value);
    SAME(value, MPI_CONGRUENT);
    MPI_Cart_shift(comm, 0, 1, &value, &flag);
    SAME(value, MPI_PROC_NULL);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    SAME(class_of(MPI_Bcast(&world, 1, MPI_INT, 5, comm)), MPI_ERR_ROOT);
    MPI_Comm_free(&comm);
    SAME(comm, MPI_COMM_NULL);
    MPI_Add_error_class(&value);
    SAME(class_of(value) == value && value > MPI_ERR_LASTCODE, 1);

    MPI_Datatype type, old;
    MPI_Aint addresses[1];
    MPI_Type_create_darray(1, 0, 1, (int[]){8}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){1},
                           MPI_ORDER_FORTRAN, MPI_DOUBLE_INT, &type);
    MPI_Type_get_envelope(type, &value, &flag, &flag, &key);
    SAME(key, MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, value, 0, 1, integers, addresses, &old);
    SAME(old, MPI_DOUBLE_INT);
    SAME(integers[4], MPI_DISTRIBUTE_CYCLIC);
    SAME(integers[5], MPI_DISTRIBUTE_DFLT_DARG);
    SAME(integers[7], MPI_ORDER_FORTRAN);
    MPI_Type_free(&type);

    MPI_File file;
    MPI_Offset offset;
    MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_get_amode(file, &value);
    SAME(value, (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE));
    MPI_File_write(file, integers, 4, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_seek(file, -3, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    SAME(offset, 13);
    MPI_File_close(&file);
    SAME(file, MPI_FILE_NULL);
}

int main(int argc, char **argv)
{
    int rank, level, flag, *pointer, *base, key, pairs[2][2] = {{1, 2}, {3, 4}};
    char *text;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    EXPECT(level == MPI_THREAD_SERIALIZED);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) local();

    MPI_Op op;
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_2INT, op, MPI_COMM_WORLD);
    EXPECT(pairs[1][1] == 8);
    MPI_Comm comm;
    MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, "ab");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_get_attr(comm, key, &text, &flag);
    EXPECT(flag && !strcmp(text, "b"));
    MPI_Comm_delete_attr(comm, key);
    int counts[] = {1, 1}, offsets[] = {0, 4}, got[2];
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Alltoallw(pairs[rank], counts, offsets, types, got, counts, offsets, types, comm);
    EXPECT(got[0] == 2 + 2 * rank && got[1] == 6 + 2 * rank);

    /* The block of a neighbour that is MPI_PROC_NULL stays the program's during the call. */
    int line[2] = {-1, -1};
    MPI_Comm ends;
    MPI_Request gathering;
    MPI_Cart_create(comm, 1, (int[]){2}, (int[]){0}, 0, &ends);
    MPI_Ineighbor_allgather(&rank, 1, MPI_INT, line, 1, MPI_INT, ends, &gathering);
    line[rank] = 42;
    MPI_Wait(&gathering, MPI_STATUS_IGNORE);
    EXPECT(line[rank] == 42 && line[1 - rank] == 1 - rank);
    MPI_Comm_free(&ends);

    MPI_Win win;
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &pointer, &flag);
    EXPECT(*pointer == MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    EXPECT(*base == 1 - rank);
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
