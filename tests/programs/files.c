/* MPI's files, on 4 ranks. It leaves "matrix", "log" and "portable" for the test to read. */
#include "expect.h"
#define OK(call) EXPECT((call) == MPI_SUCCESS)

static int rank;

static MPI_File create(const char *name, int mode) {
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | mode, MPI_INFO_NULL, &file));
    return file;
}

/* Each rank has a quarter of a matrix of 4 by 4 letters, after a header of one byte. */
static void matrix(void) {
    int whole[] = {4, 4}, part[] = {2, 2}, start[] = {rank / 2 * 2, rank % 2 * 2}, count;
    char own[4], back[8];
    MPI_Datatype block;
    MPI_Offset offset;
    MPI_Request request;
    MPI_Status status;
    MPI_File file = create("matrix", MPI_MODE_RDWR);
    for (int i = 0; i < 4; i++) own[i] = 'a' + 4 * (start[0] + i / 2) + start[1] + i % 2;
    if (rank == 0) OK(MPI_File_write_at(file, 0, "#", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    MPI_Type_create_subarray(2, whole, part, start, MPI_ORDER_C, MPI_CHAR, &block);
    MPI_Type_commit(&block);
    OK(MPI_File_set_view(file, 1, MPI_CHAR, block, "native", MPI_INFO_NULL));
    MPI_Type_free(&block);
    OK(MPI_File_write_all_begin(file, own, 1, MPI_CHAR));
    OK(MPI_File_write_all_end(file, own, MPI_STATUS_IGNORE));
    OK(MPI_File_iwrite(file, own + 1, 3, MPI_CHAR, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    OK(MPI_File_get_byte_offset(file, 3, &offset));
    EXPECT(offset == 1 + own[3] - 'a');
    OK(MPI_File_seek(file, -3, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &offset));
    EXPECT(offset == 1);
    OK(MPI_File_read(file, back, 8, MPI_CHAR, &status));
    MPI_Get_count(&status, MPI_CHAR, &count);
    EXPECT(memcmp(back, own + 1, 3) == 0);
#ifndef MPICH /* With gaps in the view, it does not notice the end. */
    EXPECT(count == 3);
#endif
    OK(MPI_File_close(&file));
}

static void logs(void) {
    MPI_Offset offset;
    MPI_File file = create("log", MPI_MODE_WRONLY);
    OK(MPI_File_write_ordered(file, "0123456" + rank, rank + 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_write_shared(file, ".", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_get_position_shared(file, &offset));
    EXPECT(offset == 14);
    EXPECT(class_of(MPI_File_read(file, &offset, 1, MPI_CHAR, MPI_STATUS_IGNORE)) == MPI_ERR_ACCESS);
    OK(MPI_File_set_size(file, 13));
    OK(MPI_File_preallocate(file, 2));
    OK(MPI_File_close(&file));
}

static void portable(void) {
    short value = 0x4100 + '0' + rank, back;
    MPI_File file = create("portable", MPI_MODE_RDWR);
    OK(MPI_File_set_view(file, 0, MPI_SHORT, MPI_SHORT, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_at_all(file, rank, &value, 1, MPI_SHORT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, rank, &back, 1, MPI_SHORT, MPI_STATUS_IGNORE));
    EXPECT(back == value);
    OK(MPI_File_close(&file));
}

static int try(const char *name, int mode) {
    MPI_File file;
    return class_of(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    matrix(), logs(), portable();
    MPI_File file = create("gone", MPI_MODE_RDWR | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT(try("gone", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL) == MPI_ERR_FILE_EXISTS);
    OK(MPI_File_close(&file));
    EXPECT(try("gone", MPI_MODE_RDONLY) == MPI_ERR_NO_SUCH_FILE);
    EXPECT(try("gone", MPI_MODE_RDONLY | MPI_MODE_CREATE) == MPI_ERR_AMODE);
    return MPI_Finalize();
}
