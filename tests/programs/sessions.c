/* Sessions, with no MPI_Init unless the argument is `init`. Any other argument names a mistake. It
   runs on 4 ranks. */
#include "expect.h"

static int rank, handled;

static void count_error(MPI_Session *session, int *code, ...) { handled += class_of(*code); }

static MPI_Session start(void) {
    MPI_Session session;
    MPI_Info hints, used;
    char level[32];
    int found;
    MPI_Info_create(&hints), MPI_Info_set(hints, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(hints, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_info(session, &used);
    MPI_Info_get_string(used, "thread_level", &(int){sizeof level}, level, &found);
    EXPECT(found && strcmp(level, "MPI_THREAD_SINGLE"));
    MPI_Info_free(&hints), MPI_Info_free(&used);
    return session;
}

static void the_process_sets_are_listed(MPI_Session session) {
    int count, seen = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    for (int index = 0; index < count; index++) {
        char name[MPI_MAX_PSET_NAME_LEN], size[16];
        int length = 0, found;
        MPI_Info facts;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &length, NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &length, name);
        EXPECT(length == strlen(name) + 1);
        MPI_Session_get_pset_info(session, name, &facts);
        MPI_Info_get_string(facts, "mpi_size", &(int){sizeof size}, size, &found);
        seen += !strcmp(name, "mpi://WORLD") && atoi(size) == 4;
        seen += !strcmp(name, "mpi://SELF") && atoi(size) == 1;
        MPI_Info_free(&facts);
    }
    EXPECT(seen == 2);
}

static MPI_Comm whole(MPI_Session session, const char *tag) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void two_sessions_keep_their_messages_apart(MPI_Comm first) {
    MPI_Session session = start();
    MPI_Comm second = whole(session, "second");
    int values[] = {1, 2};
    if (rank == 0) {
        MPI_Send(values, 1, MPI_INT, 1, 0, first), MPI_Send(values + 1, 1, MPI_INT, 1, 0, second);
    } else if (rank == 1) {
        MPI_Recv(values, 1, MPI_INT, 0, 0, second, MPI_STATUS_IGNORE);
        MPI_Recv(values + 1, 1, MPI_INT, 0, 0, first, MPI_STATUS_IGNORE);
        EXPECT(values[0] == 2 && values[1] == 1);
    }
    MPI_Comm_free(&second), MPI_Session_finalize(&session);
    EXPECT(session == MPI_SESSION_NULL);
}

/* MPICH 4.0 lacks these, or has them only in part. */
#if MPI_VERSION >= 5
static void groups_join_and_use_the_buffer_of_their_session(MPI_Session session) {
    enum { LONG = 100000 };
    static char space[LONG + MPI_BSEND_OVERHEAD], out[LONG], in[LONG];
    MPI_Group all, halves[2];
    MPI_Comm both;
    MPI_Request flush;
    void *start;
    int sum, size, is_done, side = rank % 2;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 2, (int[]){0, 2}, halves), MPI_Group_difference(all, *halves, halves + 1);
    MPI_Intercomm_create_from_groups(halves[side], 0, MPI_GROUP_EMPTY, 0, "none", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &both);
    EXPECT(both == MPI_COMM_NULL);
    MPI_Intercomm_create_from_groups(halves[side], 0, halves[!side], 0, "both", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &both);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, both);
    EXPECT(sum == (side ? 2 : 4));
    MPI_Session_attach_buffer(session, space, sizeof space);
    MPI_Bsend(memset(out, rank, LONG), LONG, MPI_CHAR, rank / 2, 0, both);
    MPI_Session_iflush_buffer(session, &flush);
    MPI_Test(&flush, &is_done, MPI_STATUS_IGNORE);
    EXPECT(!is_done);
    MPI_Barrier(both);
    MPI_Recv(in, LONG, MPI_CHAR, rank / 2, 0, both, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Session_detach_buffer(session, &start, &size);
    EXPECT(in[LONG - 1] == (rank ^ 1) && start == space && size == sizeof space);
    MPI_Group_free(&all), MPI_Group_free(halves), MPI_Group_free(halves + 1);
    MPI_Comm_disconnect(&both);
}

static void errors_go_to_the_handler_of_the_session(void) {
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Group group;
    MPI_Session_create_errhandler(count_error, &handler);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    MPI_Group_from_session_pset(session, "mpi://NOBODY", &group);
    MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
    EXPECT(group == MPI_GROUP_NULL && handled == MPI_ERR_ARG + MPI_ERR_OTHER);
    MPI_Session_finalize(&session), MPI_Errhandler_free(&handler);
}
#endif

int main(int argc, char **argv) {
    const char *word = argc > 1 ? argv[1] : "";
    int is_initialised, sum, has_world = !strcmp(word, "init");
    if (has_world) MPI_Init(NULL, NULL);
    MPI_Session session = start();
    MPI_Comm comm = whole(session, "first");
    MPI_Comm_rank(comm, &rank), MPI_Initialized(&is_initialised);
    EXPECT(is_initialised == has_world);
    if (!strcmp(word, "world")) MPI_Barrier(MPI_COMM_WORLD);
    the_process_sets_are_listed(session);
    two_sessions_keep_their_messages_apart(comm);
#if MPI_VERSION >= 5
    if (has_world) MPI_Finalize(); /* The session outlives it. */
    groups_join_and_use_the_buffer_of_their_session(session);
    errors_go_to_the_handler_of_the_session();
#endif
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(sum == 6);
    MPI_Comm_free(&comm);
    if (strcmp(word, "open")) MPI_Session_finalize(&session);
    if (!strcmp(word, "late")) MPI_Type_size(MPI_INT, &sum);
    if (rank == 0) puts("ok");
    return 0;
}
