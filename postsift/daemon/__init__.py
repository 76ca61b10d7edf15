"""The processes of `postsift serve`: the supervisor, its workers and their helpers."""
