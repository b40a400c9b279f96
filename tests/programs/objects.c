/* Attributes, info, error handlers, names and the parts of datatypes. It passes on MPICH 5 too. */
#include "expect.h"

#include <stddef.h>

static long deleted, handled;

static int doubled(MPI_Comm comm, int key, void *extra, void *old, void *new, int *keep)
{
    (void)comm, (void)key, (void)extra;
    *(long *)new = 2 * (long)old, *keep = 1;
    return MPI_SUCCESS;
}

static int forget(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)extra;
    deleted = 100 * deleted + (long)value;
    return MPI_SUCCESS;
}

static void note(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    handled = class_of(*code);
}

static void attributes(void)
{
    MPI_Comm first, second;
    int key, found, *bound;
    void *value;
    MPI_Comm_create_keyval(doubled, forget, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &first);
    MPI_Comm_set_attr(first, key, (void *)3);
    MPI_Comm_set_attr(first, key, (void *)4);
    MPI_Comm_dup(first, &second);
    MPI_Comm_get_attr(second, key, &value, &found);
    EXPECT(found && value == (void *)8);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)9);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&second);
    MPI_Comm_free(&first);
    EXPECT(deleted == 30804);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
    EXPECT(found && *bound >= 32767);
}

static void info_and_names(void)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int found, keys;
    MPI_Info_create(&info);
    MPI_Info_set(info, "a", "first");
    MPI_Info_set(info, "b", "second");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "b");
    MPI_Info_get_nkeys(info, &keys);
    MPI_Info_get(copy, "b", 20, text, &found);
    EXPECT(keys == 1 && found && !strcmp(text, "second"));
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
    MPI_Type_get_name(MPI_DOUBLE, text, &keys);
    EXPECT(keys == 10 && !strcmp(text, "MPI_DOUBLE"));
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm;
    char text[MPI_MAX_ERROR_STRING];
    int class, code, length;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(&class, 1, MPI_INT, 99, 0, comm);
    EXPECT(handled == MPI_ERR_RANK);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "ours");
    MPI_Comm_call_errhandler(comm, code);
    MPI_Error_string(code, text, &length);
    EXPECT(handled == class && !strcmp(text, "ours"));
    MPI_Comm_free(&comm);
}

static void parts_of_a_struct(void)
{
    struct record { char tag; double value; int count; } sent = {'x', 2.5, 7}, got[2] = {{0}};
    int lengths[] = {1, 1, 1}, numbers[4], count, values;
    MPI_Aint offsets[] = {0, offsetof(struct record, value), offsetof(struct record, count)};
    MPI_Aint addresses[3], low, extent, position = 0;
    MPI_Datatype types[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT}, parts[3], whole, start;
    MPI_Status status;
    unsigned char portable[13];
    MPI_Type_create_struct(3, lengths, offsets, types, &whole);
    MPI_Type_create_struct(2, lengths, offsets, types, &start);
    MPI_Type_commit(&whole);
    MPI_Type_commit(&start);
    MPI_Type_get_extent(whole, &low, &extent);
    EXPECT(extent == sizeof sent);
    MPI_Type_get_contents(whole, 4, 3, 3, numbers, addresses, parts);
    EXPECT(numbers[0] == 3 && addresses[2] == offsets[2] && parts[1] == MPI_DOUBLE);
    MPI_Sendrecv(&sent, 1, start, 0, 0, got, 2, whole, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count(&status, whole, &count);
    MPI_Get_elements(&status, whole, &values);
    EXPECT(count == MPI_UNDEFINED && values == 2);
    EXPECT(got[0].value == 2.5 && got[0].count == 0);
    MPI_Pack_external("external32", &sent, 1, whole, portable, 13, &position);
    EXPECT(position == 13 && !memcmp(portable, "x\x40\x04\0\0\0\0\0\0\0\0\0\x07", 13));
    MPI_Type_free(&whole);
    MPI_Type_free(&start);
}

static void large_counts(void)
{
    MPI_Datatype huge;
    MPI_Count size;
    int narrow;
    MPI_Type_contiguous_c((MPI_Count)1 << 33, MPI_INT, &huge);
    MPI_Type_size_c(huge, &size);
    MPI_Type_size(huge, &narrow);
    EXPECT(size == (MPI_Count)1 << 35 && narrow == MPI_UNDEFINED);
    MPI_Type_free(&huge);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    attributes();
    info_and_names();
    handlers();
    parts_of_a_struct();
    large_counts();
    MPI_Finalize();
    EXPECT(deleted == 3080409);
    if (rank == 0)
        puts("ok");
    return 0;
}
