/*
 * Many threads, one model: each thread scores its own game states, and they share batches. The
 * model has one FP32 input and gives the score first.
 *
 *     cc score_states.c $(pkg-config --cflags --libs tiercel) -pthread -o score_states
 *     ./score_states mlp.onnx
 */
#include <pthread.h>
#include <stdio.h>

#include <tiercel/tiercel.h>

enum {
    PLAYERS = 8,
    MOVES = 16,
};

typedef struct player {
    tiercel_batcher *batcher;
    size_t features;
    int number, best_move;
    tiercel_error error;
} player;

static void *choose_move(void *argument) {
    player *self = argument;
    tiercel_ticket *ticket;
    if (tiercel_batcher_reserve(self->batcher, MOVES, &ticket, TIERCEL_WAIT, &self->error))
        return NULL;
    float *states = tiercel_ticket_input(ticket, 0); /* the batch's own pinned memory */
    for (size_t i = 0; i < MOVES * self->features; i++)
        states[i] = (float)((i + (size_t)self->number) % 17) / 17;

    if (tiercel_ticket_submit(ticket, &self->error) == TIERCEL_OK &&
        tiercel_ticket_wait(ticket, TIERCEL_WAIT, &self->error) == TIERCEL_OK) {
        const float *scores = tiercel_ticket_output(ticket, 0);
        for (int move = 1; move < MOVES; move++)
            if (scores[move] > scores[self->best_move])
                self->best_move = move;
    }
    tiercel_ticket_release(ticket);
    return NULL;
}

static int play(tiercel_batcher *batcher, size_t features) {
    player players[PLAYERS];
    pthread_t threads[PLAYERS];
    int started = 0, answered = 0;
    for (; started < PLAYERS; started++) {
        players[started] = (player){batcher, features, .number = started};
        if (pthread_create(&threads[started], NULL, choose_move, &players[started]) != 0)
            break;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
        if (players[i].error.status != TIERCEL_OK)
            fprintf(stderr, "%s\n", players[i].error.message);
        else
            answered += printf("player %d: move %d\n", i, players[i].best_move) > 0;
    }
    return answered != PLAYERS;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL.onnx\n", argv[0]);
        return 2;
    }
    tiercel_error error;
    tiercel_engine *engine = NULL;
    tiercel_batcher *batcher = NULL;
    int failed = 1;
    if (tiercel_engine_open(&engine, &TIERCEL_ENGINE_OPTIONS(.path = argv[1]), &error) ||
        tiercel_batcher_open(&batcher, &TIERCEL_BATCHER_OPTIONS(.engine = engine), &error))
        fprintf(stderr, "%s\n", error.message);
    else
        failed =
            play(batcher, tiercel_engine_describe(engine)->inputs[0].row_bytes / sizeof(float));
    tiercel_batcher_close(batcher);
    tiercel_engine_close(engine);
    return failed;
}
