/* A tool that lists what MPI_T offers, before MPI_Init. */
#include "together.h"

int main(void) {
    MPI_T_pvar_session session;
    int count = -1, level, index;
    EXPECT(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    EXPECT(!MPI_T_init_thread(MPI_THREAD_SINGLE, &level) && !MPI_T_init_thread(MPI_THREAD_SINGLE, &level));
    EXPECT(!MPI_T_finalize() && !MPI_T_cvar_get_num(&count) && count >= 0);
    EXPECT(MPI_T_cvar_get_info(count, 0, 0, 0, 0, 0, 0, 0, 0, 0) == MPI_T_ERR_INVALID_INDEX);
    EXPECT(MPI_T_cvar_get_index("no such variable", &index) == MPI_T_ERR_INVALID_NAME);
    EXPECT(!MPI_T_pvar_session_create(&session) && !MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    EXPECT(!MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
    begin();
    EXPECT(!MPI_T_finalize() && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    return end();
}
