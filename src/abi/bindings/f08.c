/* What only the stubs of the module mpi_f08 need, and those of them that are written by hand. */

/* How gfortran 8 and later describe an array of assumed rank to a procedure that is not BIND(C).
   The standard's own descriptor is not used, since only gfortran 12 made that reliable. */
struct array {
    void* base;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct { ptrdiff_t stride, lower, upper; } axes[];
};

ENTRY int midplane_MPIX_Array_section(struct midplane_call*, void*, int64_t, int, int64_t (*)[2], void**);

/* Before 12, gfortran passes only the first character of a constant string, as a one-byte integer. */
#ifndef GFORTRAN_VERSION
#define GFORTRAN_VERSION 12
#endif
static int is_cut_string(const struct array* array, int datatype) {
    enum { INTEGER = 1 };
    int is_text = datatype == (intptr_t)MPI_CHARACTER || datatype == (intptr_t)MPI_CHAR;
    int is_byte = array->rank == 0 && array->type == INTEGER && array->element_size == 1;
    return GFORTRAN_VERSION < 12 && is_text && is_byte;
}

/* The elements of a pointer to components lie `span` apart. That cannot be followed, since gfortran
   leaves it unset in some other arrays. What it holds then is seldom the size of a type. */
static int is_of_components(const struct array* array) {
    return array->span > (ptrdiff_t)array->element_size && array->span < 1 << 24;
}

/* An array as a buffer. For a section with gaps, midplane gives an address that stands for it, and
   refuses a count that reaches beyond it. That catches a cut string too. */
SHARED void* as_section(const struct array* array, int datatype, void* caller) {
    struct midplane_call call = HERE(2);
    int64_t axes[15][2], elements = 1;
    int axis, has_gaps = 0;
    void* address = NULL;
    for (axis = 0; axis < array->rank; axis++) {
        ptrdiff_t stride = array->axes[axis].stride;
        ptrdiff_t length = array->axes[axis].upper - array->axes[axis].lower + 1;
        /* It is empty, or of assumed size and so contiguous. */
        if (length <= 0) return as_buffer(array->base);
        has_gaps |= length > 1 && stride != elements;
        axes[axis][0] = length, axes[axis][1] = stride * (ptrdiff_t)array->element_size;
        elements *= length;
    }
    call.caller = caller;
    if (elements > 1 && is_of_components(array)) {
        midplane_missing(&call, "a pointer to components, such as p => a%x, as a buffer (pass a copy)");
        return NULL;
    }
    if (!has_gaps && !is_cut_string(array, datatype)) return as_buffer(array->base);
    midplane_MPIX_Array_section(&call, array->base, (int64_t)array->element_size, array->rank, axes, &address);
    return address;
}

void pmpi_grequest_start_(void*, void*, void*, MPI_Aint*, int*, int*);

void pmpi_grequest_start_f08_(void* query_fn, void* free_fn, void* cancel_fn, MPI_Aint* extra_state,
                              int* request, int* ierror) {
    int code;
    pmpi_grequest_start_(query_fn, free_fn, cancel_fn, extra_state, request, &code);
    report(ierror, code);
}

void pmpi_status_f2f08_f08_(const int* f_status, MPI_F08_status* f08_status, int* ierror) {
    report(ierror, PMPI_Status_f2f08(f_status, f08_status));
}

void pmpi_status_f082f_f08_(const MPI_F08_status* f08_status, int* f_status, int* ierror) {
    report(ierror, PMPI_Status_f082f(f08_status, f_status));
}

void pmpi_pcontrol_f08_(UNUSED level) {}

void pmpi_f_sync_reg_f08ts_(UNUSED buffer) {}

WEAK(mpi_status_f2f08_f08_, pmpi_status_f2f08_f08_);
WEAK(mpi_status_f082f_f08_, pmpi_status_f082f_f08_);
WEAK(mpi_pcontrol_f08_, pmpi_pcontrol_f08_);
WEAK(mpi_f_sync_reg_f08ts_, pmpi_f_sync_reg_f08ts_);

