/* "external32" on the types that it stores in another size. The expected bytes are those of
   MPI 4.1, section 14.5.2. It runs on one rank. */
#include <wchar.h>

#include "together.h"

#define HOLDS(bytes) holds(bytes, sizeof bytes - 1)

static MPI_File file;

static void view(MPI_Datatype etype, MPI_Datatype filetype) {
    MPI_File_set_size(file, 0);
    MPI_Type_commit(&filetype);
    EXPECT(!MPI_File_set_view(file, 0, etype, filetype, "external32", MPI_INFO_NULL));
}

static int holds(const char *bytes, size_t size) {
    char found[64];
    MPI_File_sync(file);
    FILE *stream = fopen("values", "rb");
    size_t length = fread(found, 1, sizeof found, stream);
    fclose(stream);
    return length == size && !memcmp(found, bytes, size);
}

static MPI_Aint extent(MPI_Datatype datatype) {
    MPI_Aint found;
    MPI_File_get_type_extent(file, datatype, &found);
    return found;
}

static void offsets_count_the_stored_size(void) {
    long values[] = {-2, 0x01020304}, back[4] = {0};
    MPI_Datatype four;
    MPI_Offset position;
    MPI_Status status;
    int count;
    view(MPI_LONG, MPI_LONG);
    MPI_File_write_at(file, 1, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\0\xff\xff\xff\xfe\1\2\3\4") && extent(MPI_LONG) == 4);
    MPI_Type_contiguous(4, MPI_LONG, &four), MPI_Type_commit(&four);
    MPI_File_read_at(file, 0, back, 1, four, &status);
    MPI_Get_elements(&status, four, &count);
    EXPECT(count == 3 && back[1] == -2 && back[2] == 0x01020304);
    MPI_File_seek(file, 0, MPI_SEEK_END), MPI_File_get_position(file, &position);
    EXPECT(position == 3);
    view(MPI_WCHAR, MPI_WCHAR);
    MPI_File_write(file, L"a\u20ac", 2, MPI_WCHAR, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0a\x20\xac") && extent(MPI_LONG_INT) == 8);
}

static void only_offsets_in_extents_shrink(void) {
    long values[] = {1, 2};
    MPI_Datatype type, spaced;
    MPI_Type_vector(2, 1, 2, MPI_LONG, &type), view(MPI_LONG, type);
    MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\1\0\0\0\0\0\0\0\2") && extent(type) == 12);
    MPI_Type_create_hvector(2, 1, 6, MPI_LONG, &type), view(MPI_LONG, type);
    MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\1\0\0\0\0\0\2") && extent(type) == 10);
    int sizes[] = {2, 2}, column[] = {2, 1}, starts[] = {0, 1};
    MPI_Type_create_subarray(2, sizes, column, starts, MPI_ORDER_C, MPI_LONG, &type);
    view(MPI_LONG, type);
    MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2") && extent(type) == 16);
    int block = MPI_DISTRIBUTE_CYCLIC, one = 1, four = 4, two = 2;
    MPI_Type_create_darray(2, 1, 1, &four, &block, &one, &two, MPI_ORDER_C, MPI_LONG, &type);
    view(MPI_LONG, type);
    MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2") && extent(type) == 16);
    MPI_Type_create_resized(MPI_LONG, 0, 5, &spaced);
    MPI_Type_create_indexed_block(2, 1, (int[]){0, 2}, spaced, &type), view(MPI_LONG, type);
    MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\0\0\0\1\0\0\0\0\0\0\0\0\0\2") && extent(type) == 15);
}

static void a_struct_has_no_padding(void) {
    struct { double real; char letter; } values[] = {{2, 'a'}, {-2, 'b'}};
    MPI_Datatype record;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &record);
    MPI_Type_commit(&record), view(record, record);
    MPI_File_write(file, values, 2, record, MPI_STATUS_IGNORE);
    EXPECT(HOLDS("\x40\0\0\0\0\0\0\0a\xc0\0\0\0\0\0\0\0b") && extent(record) == 9);
}

static int pack(const void *value, MPI_Datatype datatype) {
    char packed[4];
    return class_of(MPI_Pack_external("external32", value, 1, datatype, packed, 4, &(MPI_Aint){0}));
}

static void a_value_that_does_not_fit_is_refused(void) {
    long values[] = {1, 1L << 31};
    MPI_Offset position;
    view(MPI_LONG, MPI_LONG);
    REFUSED(MPI_ERR_CONVERSION, MPI_File_write(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE));
    MPI_File_get_position(file, &position);
    EXPECT(HOLDS("") && position == 0);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT(pack(&(long){-(1L << 31)}, MPI_LONG) == MPI_SUCCESS);
    EXPECT(pack(&(long){-(1L << 31) - 1}, MPI_LONG) == MPI_ERR_CONVERSION);
    EXPECT(pack(&(unsigned long){(1UL << 32) - 1}, MPI_UNSIGNED_LONG) == MPI_SUCCESS);
    EXPECT(pack(&(unsigned long){1UL << 32}, MPI_UNSIGNED_LONG) == MPI_ERR_CONVERSION);
    EXPECT(pack(&(wchar_t){0x10000}, MPI_WCHAR) == MPI_ERR_CONVERSION);
}

int main(void) {
    begin();
    MPI_File_open(MPI_COMM_WORLD, "values", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    offsets_count_the_stored_size();
    only_offsets_in_extents_shrink();
    a_struct_has_no_padding();
    a_value_that_does_not_fit_is_refused();
    MPI_File_close(&file);
    return end();
}
