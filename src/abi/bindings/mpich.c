
/* What the generated functions for MPICH's ABI convert their arguments with, and what MPICH's own
   Fortran and C++ libraries need beyond the standard. Those two run unchanged on top of this one. */

/* search.h has a type of that name. */
#undef ENTRY
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#define VISIBLE __attribute__((visibility("default")))
/* The header has the names with other types, so the assembler gives them. */
#define EXPORT(result, name, parameters)                                                           \
    VISIBLE result mpich_##name parameters __asm__("P" #name);                                     \
    __asm__(".weak " #name "\n.type " #name ",@function\n.set " #name ",P" #name);                 \
    result mpich_##name parameters
#define LEFT_OUT(name)                                                                             \
    EXPORT(int, MPIX_##name, (void)) {                                                             \
        struct midplane_call call = {0, __builtin_return_address(0), 0};                           \
        return code_out(midplane_missing(&call, "MPIX_" #name));                                   \
    }

/* In a copy that a call may fill. No handle or constant has this value. */
#define UNSET (-0x7ffffff0)
#define IN_PLACE ((void*)-1)
#define AUTOMATIC ((void*)-2)
#define DISPLACEMENT_CURRENT (-54278278)
#define LASTCODE 0x3fffffff

static intptr_t in(const struct pair* set, intptr_t value) {
    while (set->mpich != END && set->mpich != value) set++;
    return set->mpich == END ? value : set->standard;
}

static intptr_t out(const struct pair* set, intptr_t value) {
    while (set->mpich != END && set->standard != value) set++;
    return set->mpich == END ? value : set->mpich;
}

static int bits_in(const struct pair* set, int value) {
    int result = 0;
    for (; set->mpich != END; set++)
        if (value & set->mpich) result |= set->standard, value &= ~set->mpich;
    /* Unknown bits must stay an error. */
    return value ? result | 1 << 30 : result;
}

static int bits_out(const struct pair* set, int value) {
    int result = 0;
    for (; set->mpich != END; set++) result |= value & set->standard ? set->mpich : 0;
    return result;
}

/* An object's handle is midplane's, with the top bit set. That keeps it apart from the predefined
   handles of its kind. */
#define ERRORS_THROW_EXCEPTIONS 0x54000002

static intptr_t handle_in(const struct pair* set, int handle) {
    if (set == Errhandler_set && handle == ERRORS_THROW_EXCEPTIONS) {
        fputs("midplane lacks MPI::ERRORS_THROW_EXCEPTIONS; throw from an error handler of your own\n", stderr);
        exit(1);
    }
    intptr_t standard = in(set, handle);
    return standard == handle ? handle & INT32_MAX : standard;
}

static int handle_out(const struct pair* set, intptr_t handle) {
    int mpich = out(set, handle);
    return mpich == handle ? (int)(handle | 0x80000000u) : mpich;
}

/* The program's own codes follow the last predefined one. */
static int code_in(int code) { return code >= LASTCODE ? code - LASTCODE + MPI_ERR_LASTCODE : in(code_set, code); }
/* As in MPICH, a call succeeds once a C++ handler has run, or the C++ library would run that again. */
static __thread int is_handled;
static int code_out(int code) {
    if (code && is_handled) return is_handled = 0;
    return code == MPI_SUCCESS ? 0 : code >= MPI_ERR_LASTCODE ? code - MPI_ERR_LASTCODE + LASTCODE : out(code_set, code);
}

/* MPI_ANY_TAG is -1 in one ABI and -2 in the other. */
static int swap_tag(int tag) { return tag == -1 || tag == -2 ? -3 - tag : tag; }

static void* buffer_in(void* buffer) {
    return buffer == IN_PLACE ? MPI_IN_PLACE : buffer == AUTOMATIC ? MPI_BUFFER_AUTOMATIC : buffer;
}

/* A copy of an array, which lasts to the end of its function. */
static void release(void* copy) { free(*(void**)copy); }
#define ARRAY(type, name, length, element)                                                         \
    int64_t name##_length = name ? (length) : 0;                                                   \
    __attribute__((cleanup(release))) type* name##_standard =                                      \
        name ? malloc(sizeof(type) * (name##_length > 0 ? name##_length : 1)) : NULL;              \
    if (name && !name##_standard) return code_out(MPI_ERR_NO_MEM);                                 \
    EACH(name) name##_standard[i] = element
#define EACH(name) for (int64_t i = 0; i < name##_length; i++)

/* The lengths of the arrays of datatypes in the all-to-all calls. */

static int count_peers(int handle) {
    MPI_Comm comm = (MPI_Comm)handle_in(Comm_set, handle);
    int inter = 0, size = 0;
    if (standard_Comm_test_inter(comm, &inter)) return 0;
    (inter ? standard_Comm_remote_size : standard_Comm_size)(comm, &size);
    return size;
}

static int count_sends(void* buffer, int comm) { return buffer == IN_PLACE ? 0 : count_peers(comm); }

static int count_neighbours(int handle, int outward) {
    MPI_Comm comm = (MPI_Comm)handle_in(Comm_set, handle);
    int topology = MPI_UNDEFINED, counts[2] = {0, 0}, other = 0;
    standard_Topo_test(comm, &topology);
    if (topology == MPI_CART) return standard_Cartdim_get(comm, &other), 2 * other;
    if (topology == MPI_DIST_GRAPH) return standard_Dist_graph_neighbors_count(comm, counts, counts + 1, &other), counts[outward];
    if (topology == MPI_GRAPH) standard_Comm_rank(comm, &other), standard_Graph_neighbors_count(comm, other, counts);
    return counts[0];
}

#define count_sources(comm) count_neighbours(comm, 0)
#define count_destinations(comm) count_neighbours(comm, 1)

/* The count is in bytes. Its high part shares a word with the flag of a cancellation. */
struct status {
    unsigned low, high_and_cancelled;
    int source, tag, error;
};

static const MPI_Status unset_status = {UNSET, UNSET, UNSET, {UNSET}};

/* The three words after the error are those of status.rs. */
static MPI_Status status_in(const struct status* it) {
    return (MPI_Status){in(rank_set, it->source), swap_tag(it->tag), code_in(it->error),
                        {it->high_and_cancelled & 1, it->low, it->high_and_cancelled >> 1}};
}

static void status_out(struct status* to, const MPI_Status* it) {
    if (it->MPI_ERROR != UNSET) to->error = code_out(it->MPI_ERROR);
    if (it->MPI_internal[0] == UNSET) return;
    to->source = out(rank_set, it->MPI_SOURCE), to->tag = swap_tag(it->MPI_TAG);
    to->low = it->MPI_internal[1], to->high_and_cancelled = (unsigned)it->MPI_internal[2] << 1 | !!it->MPI_internal[0];
}

/* Variables that MPICH's header and its Fortran library name. */
#define VARIABLE(type, name) VISIBLE type mpich_##name __asm__(#name)
VARIABLE(struct status, MPIR_F08_MPI_STATUS_IGNORE_OBJ);
VARIABLE(struct status, MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
VARIABLE(int, MPIR_F08_MPI_IN_PLACE);
VARIABLE(int, MPIR_F08_MPI_BOTTOM);
VARIABLE(int, MPIR_fortran_true) = 1;
VARIABLE(int, MPIR_fortran_false);
VARIABLE(void*, MPI_F08_STATUS_IGNORE) = &mpich_MPIR_F08_MPI_STATUS_IGNORE_OBJ;
VARIABLE(void*, MPI_F08_STATUSES_IGNORE) = &mpich_MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
VARIABLE(void*, MPI_F_STATUS_IGNORE);
VARIABLE(void*, MPI_F_STATUSES_IGNORE);
VARIABLE(void*, MPI_T_PVAR_ALL_HANDLES) = (void*)1;
static int marks[2];
VISIBLE int* const mpich_unweighted __asm__("MPI_UNWEIGHTED") = marks;
VISIBLE int* const mpich_weights_empty __asm__("MPI_WEIGHTS_EMPTY") = marks + 1;
VARIABLE(int*, MPIR_C_MPI_UNWEIGHTED) = marks;
VARIABLE(int*, MPIR_C_MPI_WEIGHTS_EMPTY) = marks + 1;

static int* weights_in(int* weights) {
    return weights == marks ? MPI_UNWEIGHTED : weights == marks + 1 ? MPI_WEIGHTS_EMPTY : weights;
}

/* Some predefined attributes hold constants. */
static void attribute_out(int code, int key, int** value, const int* flag) {
    static int host, io, last_code, flavors[5], models[3];
    if (code != MPI_SUCCESS || !*flag) return;
    int number = 0;
    switch (in(keyval_set, key)) {
    case MPI_HOST: host = out(rank_set, **value), *value = &host; break;
    case MPI_IO: io = out(rank_set, **value), *value = &io; break;
    case MPI_LASTUSEDCODE: last_code = code_out(**value), *value = &last_code; break;
    case MPI_WIN_CREATE_FLAVOR: number = out(flavor_set, **value), *(*value = flavors + number) = number; break;
    case MPI_WIN_MODEL: number = out(model_set, **value), *(*value = models + number) = number; break;
    }
}

/* So do the last integers of a subarray and a distributed array. */
static void contents_out(int code, int handle, int* integers) {
    MPI_Count count, other;
    int combiner;
    MPI_Datatype type = (MPI_Datatype)handle_in(Datatype_set, handle);
    if (code || standard_Type_get_envelope_c(type, &count, &other, &other, &other, &combiner)) return;
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return;
    int* order = integers + count - 1;
    *order = out(order_set, *order);
    for (int axes = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0, i = 0; i < axes; i++) {
        order[i - 3 * axes] = out(distribution_set, order[i - 3 * axes]);
        order[i - 2 * axes] = out(block_set, order[i - 2 * axes]);
    }
}

/* A callback of the program's, with what converts its arguments. The rank's library knows one by a
   bit of its address, and calls its first member: see `struct closure` there. */
struct closure;
typedef int converter(struct closure*, uint64_t*);

struct closure {
    converter* call;
    int (*function)();
    /* What MPICH's Fortran or C++ library calls it through, or the state of an MPIX function. */
    int (*proxy)();
    void* state;
    int has_state, is_fortran;
    struct closure* next;
};

/* The closures of this thread's last call, which those libraries then add to. */
static __thread struct closure* recent[3];

static void* closure_of(struct closure wanted) {
    static struct closure* all;
    struct closure* it = __atomic_load_n(&all, __ATOMIC_ACQUIRE);
    while (it && (it->call != wanted.call || it->function != wanted.function || it->state != wanted.state)) it = it->next;
    if (!it && wanted.function && (it = malloc(sizeof *it))) {
        *it = wanted;
        while (!__atomic_compare_exchange_n(&all, &it->next, it, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
    }
    recent[2] = recent[1], recent[1] = recent[0], recent[0] = it;
    return it ? (void*)((uintptr_t)it | 1ull << 62) : NULL;
}

static void* enclose(void* function, converter* call) { return closure_of((struct closure){call, (int (*)())function}); }

#define AS(type, it) ((type)(void (*)(void))(it))
#define INT(address) (*(int*)(address))

static int call_user(struct closure* it, uint64_t* a) {
    int type = handle_out(Datatype_set, *(intptr_t*)a[3]);
    if (it->has_state) AS(void (*)(uint64_t, uint64_t, int64_t, int, void*), it->function)(a[0], a[1], *(int64_t*)a[2], type, it->state);
    else if (it->proxy) AS(void (*)(uint64_t, uint64_t, int, int, void*), it->proxy)(a[0], a[1], INT(a[2]), type, it->function);
    else AS(void (*)(uint64_t, uint64_t, uint64_t, int*), it->function)(a[0], a[1], a[2], &type);
    return 0;
}

static int call_handler(struct closure* it, uint64_t* a, const struct pair* set, int kind) {
    intptr_t object = handle_out(set, *(intptr_t*)a[0]);
    int code = code_out(INT(a[1]));
    if (it->has_state) AS(void (*)(intptr_t, int, void*), it->function)(object, code, it->state);
    else if (it->proxy) AS(void (*)(int, void*, int*, void*), it->proxy)(kind, &object, &code, it->function), is_handled = 1;
    else AS(void (*)(void*, int*, ...), it->function)(&object, &code, NULL);
    return 0;
}

/* C reads an attribute that Fortran has set through a pointer (MPI 4.1, section 19.3.7). So such an
   attribute is kept as the address of a cell with its value. Equal values share a cell, for good. */
static void *cells_by_value, *cells_by_address;
static pthread_mutex_t cells_lock = PTHREAD_MUTEX_INITIALIZER;

static int by_address(const void* a, const void* b) { return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b); }
static int by_value(const void* a, const void* b) { return by_address(*(void* const*)a, *(void* const*)b); }

static void* cell_of(void* value) {
    pthread_mutex_lock(&cells_lock);
    void **known = tfind(&value, &cells_by_value, by_value), **cell = known ? *known : malloc(sizeof value);
    if (!known && cell) *cell = value;
    int is_kept = cell && tsearch(cell, &cells_by_value, by_value) && tsearch(cell, &cells_by_address, by_address);
    pthread_mutex_unlock(&cells_lock);
    if (!is_kept) fputs("midplane: no memory is left for an attribute\n", stderr), abort();
    return cell;
}

/* An attribute as Fortran sees it. Any that C or C++ has set stays as it is. */
static void* value_of(void* attribute) {
    pthread_mutex_lock(&cells_lock);
    int is_cell = tfind(attribute, &cells_by_address, by_address) != NULL;
    pthread_mutex_unlock(&cells_lock);
    return is_cell ? *(void**)attribute : attribute;
}

/* The 0 tells a proxy to pass the attribute on as it is. */
static int copy_attribute(struct closure* it, uint64_t* a, const struct pair* set) {
    typedef int direct(int, int, uint64_t, uint64_t, uint64_t, uint64_t);
    typedef int through(void*, int, int, uint64_t, int, uint64_t, uint64_t, uint64_t);
    int object = handle_out(set, a[0]);
    if (!it->proxy) return code_in(AS(direct*, it->function)(object, a[1], a[2], a[3], a[4], a[5]));
    uint64_t value = (uint64_t)value_of((void*)a[3]);
    int code = AS(through*, it->proxy)(it->function, object, a[1], a[2], 0, value, a[4], a[5]);
    if (!code && INT(a[5]) && value != a[3]) *(void**)a[4] = cell_of(*(void**)a[4]);
    return code_in(code);
}

static int delete_attribute(struct closure* it, uint64_t* a, const struct pair* set) {
    typedef int direct(int, int, uint64_t, uint64_t);
    typedef int through(void*, int, int, int, uint64_t, uint64_t);
    int object = handle_out(set, a[0]);
    return code_in(it->proxy ? AS(through*, it->proxy)(it->function, object, a[1], 0, (uint64_t)value_of((void*)a[2]), a[3])
                             : AS(direct*, it->function)(object, a[1], a[2], a[3]));
}

#define CONVERTER(name, call) static int call_##name(struct closure* it, uint64_t* a) { return call; }
CONVERTER(comm_errhandler, call_handler(it, a, Comm_set, 0))
CONVERTER(file_errhandler, call_handler(it, a, File_set, 1))
CONVERTER(win_errhandler, call_handler(it, a, Win_set, 2))
CONVERTER(session_errhandler, call_handler(it, a, Session_set, 3))
CONVERTER(comm_copy, copy_attribute(it, a, Comm_set))
CONVERTER(type_copy, copy_attribute(it, a, Datatype_set))
CONVERTER(win_copy, copy_attribute(it, a, Win_set))
CONVERTER(comm_delete, delete_attribute(it, a, Comm_set))
CONVERTER(type_delete, delete_attribute(it, a, Datatype_set))
CONVERTER(win_delete, delete_attribute(it, a, Win_set))
#define call_copy call_comm_copy
#define call_delete call_comm_delete

/* Fortran's functions of a generalised request give their code in a last argument. */
static int call_general(struct closure* it, uint64_t state, void* second) {
    int code = 0, result = AS(int (*)(uint64_t, void*, int*), it->function)(state, second ? second : &code, &code);
    return code_in(it->is_fortran ? code : result);
}

static int call_grequest_query(struct closure* it, uint64_t* a) {
    struct status status;
    status_out(&status, (MPI_Status*)a[1]);
    int code = call_general(it, a[0], &status);
    *(MPI_Status*)a[1] = status_in(&status);
    return code;
}

CONVERTER(grequest_free, call_general(it, a[0], NULL))
CONVERTER(grequest_cancel, it->is_fortran ? call_general(it, a[0], a + 1) : code_in(AS(int (*)(uint64_t, int), it->function)(a[0], a[1])))

VISIBLE int MPIR_Dup_fn(int object, int key, void* state, void* value, void** copy, int* flag) {
    return *copy = value, *flag = 1, MPI_SUCCESS;
}

VISIBLE void MPII_Op_set_cxx(int op, int (*proxy)()) { if (recent[0]) recent[0]->proxy = proxy; }
VISIBLE void MPII_Errhandler_set_cxx(int handler, int (*proxy)()) { if (recent[0]) recent[0]->proxy = proxy; }

VISIBLE void MPII_Keyval_set_proxy(int key, int (*copy)(), int (*delete)()) {
    for (int i = 0; i < 2; i++)
        if (recent[i]) {
            converter* call = recent[i]->call;
            recent[i]->proxy = call == call_comm_copy || call == call_type_copy || call == call_win_copy ? copy : delete;
        }
}

VISIBLE void MPII_Grequest_set_lang_f77(int request) {
    for (int i = 0; i < 3; i++)
        if (recent[i]) recent[i]->is_fortran = 1;
}

/* Fortran's attributes. It gets the values of predefined ones, where C gets
   their addresses, and its keys for them are 1 more than C's. */
#define FORTRAN_ATTRIBUTES(Kind, Handle)                                                           \
    VISIBLE int MPII_##Kind##_set_attr(int object, int key, void* value, int language) {           \
        program_caller = NULL;                                                                     \
        return code_out(standard_##Kind##_set_attr((MPI_##Handle)handle_in(Handle##_set, object), in(keyval_set, key), cell_of(value))); \
    }                                                                                              \
    VISIBLE int MPII_##Kind##_get_attr(int object, int key, int** value, int* flag, int language) { \
        program_caller = NULL;                                                                     \
        if (in(keyval_set, key - 1) != key - 1) key--;                                             \
        int standard = in(keyval_set, key);                                                        \
        int code = standard_##Kind##_get_attr((MPI_##Handle)handle_in(Handle##_set, object), standard, value, flag); \
        attribute_out(code, key, value, flag);                                                     \
        if (!code && *flag && standard == key) *value = value_of(*value);                          \
        if (!code && *flag && standard != key && standard != MPI_WIN_BASE)                         \
            *value = (int*)(standard == MPI_WIN_SIZE ? *(intptr_t*)*value : **value);              \
        return code_out(code);                                                                     \
    }
FORTRAN_ATTRIBUTES(Comm, Comm)
FORTRAN_ATTRIBUTES(Type, Datatype)
FORTRAN_ATTRIBUTES(Win, Win)

/* From MPICH 4.3, those libraries make callbacks that have a state. It is never destroyed here. */

#define WITH_STATE(call) closure_of((struct closure){call, function, NULL, state, 1})

EXPORT(int, MPIX_Op_create_x, (int (*function)(), void* destroy, int commutes, void* state, int* result)) {
    MPI_Op op = MPI_OP_NULL;
    int code = standard_Op_create_c(WITH_STATE(call_user), commutes, &op);
    return *result = handle_out(Op_set, (intptr_t)op), code_out(code);
}

#define HANDLER_WITH_STATE(Kind, kind)                                                             \
    EXPORT(int, MPIX_##Kind##_create_errhandler_x, (int (*function)(), void* destroy, void* state, int* result)) { \
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;                                              \
        int code = standard_##Kind##_create_errhandler(WITH_STATE(call_##kind##_errhandler), &handler); \
        return *result = handle_out(Errhandler_set, (intptr_t)handler), code_out(code);            \
    }
HANDLER_WITH_STATE(Comm, comm)
HANDLER_WITH_STATE(File, file)
HANDLER_WITH_STATE(Session, session)
HANDLER_WITH_STATE(Win, win)

/* These came into MPI 4.1 under other names. */
EXPORT(int, MPIX_Delete_error_class, (int class)) { return code_out(standard_Remove_error_class(code_in(class))); }
EXPORT(int, MPIX_Delete_error_code, (int code)) { return code_out(standard_Remove_error_code(code_in(code))); }
EXPORT(int, MPIX_Delete_error_string, (int code)) { return code_out(standard_Remove_error_string(code_in(code))); }

EXPORT(int, MPIX_GPU_query_support, (int kind, int* is_supported)) { return *is_supported = 0; }
EXPORT(int, MPIX_Query_cuda_support, (void)) { return 0; }
EXPORT(int, MPIX_Query_hip_support, (void)) { return 0; }
EXPORT(int, MPIX_Query_ze_support, (void)) { return 0; }

