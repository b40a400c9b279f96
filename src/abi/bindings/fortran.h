
/* What the generated Fortran stubs convert their arguments with. LOGICALs need no conversion:
   .TRUE. is 1. */

#define SHARED static __attribute__((noinline))
#define UNUSED __attribute__((unused)) void*
#define LEFT_OUT(stub, name, ...)                                                                  \
    void stub(__VA_ARGS__, int* ierror) {                                                          \
        struct midplane_call call = HERE(2);                                                       \
        report(ierror, midplane_missing(&call, #name));                                            \
    }

/* With the module mpi_f08, a call may leave `ierror` out. */
static inline void report(int* ierror, int code) {
    if (ierror) *ierror = code;
}

SHARED void* allocate(size_t size) {
    void* memory = malloc(size ? size : 1);
    if (!memory) PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    return memory;
}

SHARED void* as_buffer(void* address) {
    if (address == &mpi_marks_.bottom) return MPI_BOTTOM;
    if (address == &mpi_marks_.in_place) return MPI_IN_PLACE;
    return address == &mpi_marks_.automatic ? MPI_BUFFER_AUTOMATIC : address;
}

SHARED MPI_Status* as_status(int* status) {
    int ignored = status == mpi_marks_.status || status == mpi_marks_.statuses;
    return ignored ? MPI_STATUS_IGNORE : (MPI_Status*)status;
}

SHARED int* as_weights(int* weights) {
    if (weights == &mpi_marks_.unweighted) return MPI_UNWEIGHTED;
    return weights == &mpi_marks_.weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

/* Writes only a change, since the argument may be a constant in read-only memory. */
SHARED void store(int* place, intptr_t value) {
    if (*place != (int)value) *place = (int)value;
}

SHARED void* widen(const int* values, int count) {
    intptr_t* wide = allocate(sizeof *wide * (size_t)(count > 0 ? count : 0));
    int i;
    for (i = 0; i < count; i++) wide[i] = values[i];
    return wide;
}

SHARED void narrow(int* values, const intptr_t* wide, int count) {
    int i;
    for (i = 0; i < count; i++) store(values + i, wide[i]);
}

/* Indices of requests start at 1 in Fortran. MPI_UNDEFINED is negative, and stays. */
SHARED void count_from_one(int* indices, int count, int code) {
    int i;
    if (code != MPI_SUCCESS && code != MPI_ERR_IN_STATUS) return;
    for (i = 0; i < count; i++) indices[i] += indices[i] >= 0;
}

/* Room for the longest string that MPI returns. It starts as a copy of the variable, which so
   keeps its value if the call writes nothing. */
SHARED char* output_string(const char* text, size_t size) {
    char* copy = allocate(size + MPI_MAX_LIBRARY_VERSION_STRING);
    copy[size] = 0;
    return memcpy(copy, text, size);
}

SHARED char* trimmed(const char* text, size_t size) {
    char* copy;
    while (size && text[size - 1] == ' ') size--;
    copy = allocate(size + 1);
    copy[size] = 0;
    return memcpy(copy, text, size);
}

/* Info keys and values also lose their leading blanks. MPI 4.1, chapter 10. */
SHARED char* word(const char* text, size_t size) {
    while (size && *text == ' ') text++, size--;
    return trimmed(text, size);
}

SHARED void pad(char* text, size_t size, const char* from) {
    size_t i;
    for (i = 0; i < size; i++) text[i] = *from ? *from++ : ' ';
}

/* The lengths of the arrays of datatypes in the all-to-all calls. */

SHARED int peers(const int* comm) {
    int inter = 0, size = 0;
    if (PMPI_Comm_test_inter(PMPI_Comm_f2c(*comm), &inter)) return 0;
    (inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(PMPI_Comm_f2c(*comm), &size);
    return size;
}

SHARED int sends(void* buffer, const int* comm) {
    return as_buffer(buffer) == MPI_IN_PLACE ? 0 : peers(comm);
}

SHARED int neighbours(MPI_Comm comm, int outward) {
    int topology = MPI_UNDEFINED, in = 0, out = 0, other = 0;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &other);
        return 2 * other;
    }
    if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(comm, &other);
        PMPI_Graph_neighbors_count(comm, other, &in);
        return in;
    }
    if (topology == MPI_DIST_GRAPH) PMPI_Dist_graph_neighbors_count(comm, &in, &out, &other);
    return outward ? out : in;
}

#define sources(comm) neighbours(PMPI_Comm_f2c(*comm), 0)
#define destinations(comm) neighbours(PMPI_Comm_f2c(*comm), 1)

/* The predefined callbacks are known by their addresses. */

typedef void copy_function(void*, void*, void*, void*, void*, int*, int*);
copy_function mpi_dup_fn_, mpi_comm_dup_fn_, mpi_null_copy_fn_;
void mpi_null_delete_fn_(void*, void*, void*, void*, int*);
void mpi_conversion_fn_null_(void);

SHARED void* as_callback(void* function) {
    if (function == (void*)mpi_dup_fn_ || function == (void*)mpi_comm_dup_fn_) return MPI_DUP_FN;
    if (function == (void*)mpi_null_copy_fn_ || function == (void*)mpi_null_delete_fn_) return 0;
    return function == (void*)mpi_conversion_fn_null_ ? 0 : function;
}

