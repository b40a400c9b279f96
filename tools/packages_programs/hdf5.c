/* hdf5 [write]: the ranks write a matrix together, by rows, or else read it back by columns. */
#include <hdf5.h>
#include <stdlib.h>

enum { SIDE = 64 };

int main(int argc, char **argv)
{
    int rank, size, writes = argc > 1, wrong = 0;
    static int values[SIDE * SIDE];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);

    hsize_t whole[] = {SIDE, SIDE}, start[] = {0, 0}, part[] = {SIDE, SIDE};
    part[!writes] = SIDE / size, start[!writes] = rank * part[!writes];
    hid_t in_file = H5Screate_simple(2, whole, NULL), in_memory = H5Screate_simple(2, part, NULL);
    hid_t file = writes ? H5Fcreate("matrix.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access) : H5Fopen("matrix.h5", H5F_ACC_RDONLY, access);
    hid_t set = writes ? H5Dcreate2(file, "matrix", H5T_NATIVE_INT, in_file, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)
                       : H5Dopen2(file, "matrix", H5P_DEFAULT);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, part, NULL);
    if (!writes) wrong += H5Dread(set, H5T_NATIVE_INT, in_memory, in_file, transfer, values) < 0;
    for (hsize_t i = 0; i < part[0] * part[1]; i++) {
        int expected = 1000 * (start[0] + i / part[1]) + start[1] + i % part[1];
        if (writes) values[i] = expected;
        wrong += values[i] != expected;
    }
    if (writes) wrong += H5Dwrite(set, H5T_NATIVE_INT, in_memory, in_file, transfer, values) < 0;
    wrong += H5Dclose(set) < 0 || H5Fclose(file) < 0;
    H5Pclose(access);
    MPI_Finalize();
    return wrong > 0;
}
