
/* The functions that need no entry of their own. */

struct marks mpi_marks_ __attribute__((aligned(64)));
MPI_Fint* MPI_F_STATUS_IGNORE = mpi_marks_.status;
MPI_Fint* MPI_F_STATUSES_IGNORE = mpi_marks_.statuses;
MPI_F08_status* MPI_F08_STATUS_IGNORE = (MPI_F08_status*)mpi_marks_.status;
MPI_F08_status* MPI_F08_STATUSES_IGNORE = (MPI_F08_status*)mpi_marks_.statuses;

MPI_Aint PMPI_Aint_add(MPI_Aint base, MPI_Aint disp) {
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint PMPI_Aint_diff(MPI_Aint addr1, MPI_Aint addr2) {
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}

int PMPI_Pcontrol(const int level, ...) {
    (void)level;
    return MPI_SUCCESS;
}

int MPIX_Region_begin(const char* name) { return CALL(MPIX_Region_begin, 0, name); }

int MPIX_Region_end(void) { return CALL(MPIX_Region_end, 0); }

int MPIX_Charge_work(double flops, double bytes) { return CALL(MPIX_Charge_work, 0, flops, bytes); }

int MPIX_Charge_time(double seconds) { return CALL(MPIX_Charge_time, 0, seconds); }

int MPIX_Compute_begin(void) { return CALL(MPIX_Compute_begin, 0); }

int MPIX_Compute_end(void) { return CALL(MPIX_Compute_end, 0); }

static int copy_status(void* to, const void* from) {
    if (!to || !from) return MPI_ERR_ARG;
    memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

int PMPI_Status_c2f(const MPI_Status* c_status, int* f_status) {
    return copy_status(f_status, c_status);
}

int PMPI_Status_f2c(const int* f_status, MPI_Status* c_status) {
    return copy_status(c_status, f_status);
}

int PMPI_Status_c2f08(const MPI_Status* c_status, MPI_F08_status* f08_status) {
    return copy_status(f08_status, c_status);
}

int PMPI_Status_f082c(const MPI_F08_status* f08_status, MPI_Status* c_status) {
    return copy_status(c_status, f08_status);
}

int PMPI_Status_f082f(const MPI_F08_status* f08_status, int* f_status) {
    return copy_status(f_status, f08_status);
}

int PMPI_Status_f2f08(const int* f_status, MPI_F08_status* f08_status) {
    return copy_status(f08_status, f_status);
}

int PMPI_Type_extent(MPI_Datatype datatype, MPI_Aint* extent) {
    MPI_Aint lb;
    return CALL(MPI_Type_get_extent, 0, datatype, &lb, extent);
}

int PMPI_Type_lb(MPI_Datatype datatype, MPI_Aint* displacement) {
    MPI_Aint extent;
    return CALL(MPI_Type_get_extent, 0, datatype, displacement, &extent);
}

int PMPI_Type_ub(MPI_Datatype datatype, MPI_Aint* displacement) {
    MPI_Aint lb;
    int code = CALL(MPI_Type_get_extent, 0, datatype, &lb, displacement);
    if (code == MPI_SUCCESS) *displacement += lb;
    return code;
}

