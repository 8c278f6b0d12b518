// Reaches each callback from each call that runs it, and on Weir's own threads.
#ifndef WEIR_TEST_SCENARIOS_H
#define WEIR_TEST_SCENARIOS_H

#include "driver.h"

typedef void action_fn(void);

// Builds a world, and acts in the first callback that has not yet been acted in from the same call.
// False if there was none. The caller ends the world.
typedef struct scenario scenario;
bool play(const scenario* scenario, action_fn* action);

// Gives each scenario to `player`, again and again until it returns false. Then checks that no
// callback of weir.h was left out. A player may fork.
void play_every_scenario(bool (*player)(const scenario* scenario));

#endif
