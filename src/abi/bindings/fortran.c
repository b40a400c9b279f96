/* The Fortran stubs that are written by hand. */

/* The predefined callbacks, which a program may also call itself. */

#define COPY(name, type)                                                                           \
    void name(UNUSED object, UNUSED key, UNUSED state, void* in, void* out, int* flag,             \
              int* ierror) {                                                                       \
        *(type*)out = *(type*)in, *flag = 1, *ierror = MPI_SUCCESS;                                \
    }
COPY(mpi_dup_fn_, int)
COPY(mpi_comm_dup_fn_, MPI_Aint)

void mpi_null_copy_fn_(UNUSED object, UNUSED key, UNUSED state, UNUSED in, UNUSED out, int* flag,
                       int* ierror) {
    *flag = 0, *ierror = MPI_SUCCESS;
}

void mpi_null_delete_fn_(UNUSED object, UNUSED key, UNUSED value, UNUSED state, int* ierror) {
    *ierror = MPI_SUCCESS;
}

void mpi_conversion_fn_null_(void) {}

WEAK(mpi_conversion_fn_null_c_, mpi_conversion_fn_null_);
WEAK(mpi_type_dup_fn_, mpi_comm_dup_fn_);
WEAK(mpi_win_dup_fn_, mpi_comm_dup_fn_);
WEAK(mpi_comm_null_copy_fn_, mpi_null_copy_fn_);
WEAK(mpi_type_null_copy_fn_, mpi_null_copy_fn_);
WEAK(mpi_win_null_copy_fn_, mpi_null_copy_fn_);
WEAK(mpi_comm_null_delete_fn_, mpi_null_delete_fn_);
WEAK(mpi_type_null_delete_fn_, mpi_null_delete_fn_);
WEAK(mpi_win_null_delete_fn_, mpi_null_delete_fn_);

void pmpi_pcontrol_(UNUSED level) {}
WEAK(mpi_pcontrol_, pmpi_pcontrol_);

void mpix_region_begin_(const char* name, int* ierror, size_t size) {
    char* text = trimmed(name, size);
    report(ierror, CALL(MPIX_Region_begin, 2, text));
    free(text);
}

void mpix_region_end_(int* ierror) { report(ierror, CALL(MPIX_Region_end, 2)); }

void mpix_charge_work_(const double* flops, const double* bytes, int* ierror) {
    report(ierror, CALL(MPIX_Charge_work, 2, *flops, *bytes));
}

void mpix_charge_time_(const double* seconds, int* ierror) {
    report(ierror, CALL(MPIX_Charge_time, 2, *seconds));
}

void mpix_compute_begin_(int* ierror) { report(ierror, CALL(MPIX_Compute_begin, 2)); }

void mpix_compute_end_(int* ierror) { report(ierror, CALL(MPIX_Compute_end, 2)); }

void pmpi_f_sync_reg_(UNUSED buffer) {}
WEAK(mpi_f_sync_reg_, pmpi_f_sync_reg_);

/* A generalised request's callbacks get the caller's own variable as their state, and may change
   it. So C callbacks stand in for them. */

struct general {
    void (*query)(MPI_Aint*, MPI_Status*, int*);
    void (*free)(MPI_Aint*, int*);
    void (*cancel)(MPI_Aint*, int*, int*);
    MPI_Aint* state;
};

static int general_query(void* state, MPI_Status* status) {
    struct general* request = state;
    int code = MPI_SUCCESS;
    request->query(request->state, status, &code);
    return code;
}

static int general_free(void* state) {
    struct general* request = state;
    int code = MPI_SUCCESS;
    request->free(request->state, &code);
    free(request);
    return code;
}

static int general_cancel(void* state, int complete) {
    struct general* request = state;
    int code = MPI_SUCCESS;
    request->cancel(request->state, &complete, &code);
    return code;
}

void pmpi_grequest_start_(void* query_fn, void* free_fn, void* cancel_fn, MPI_Aint* extra_state,
                          int* request, int* ierror) {
    struct general* state = allocate(sizeof *state);
    MPI_Request made = MPI_REQUEST_NULL;
    state->query = query_fn, state->free = free_fn, state->cancel = cancel_fn;
    state->state = extra_state;
    *ierror = CALL(MPI_Grequest_start, 0, general_query, general_free, general_cancel, state, &made);
    if (*ierror != MPI_SUCCESS) free(state);
    *request = PMPI_Request_c2f(made);
}

