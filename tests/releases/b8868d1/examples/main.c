// main.c
#include <stdio.h>
#include "RUN/policy.c"

int main(void) {
  float observation[POLICY_OBSERVATION_SIZE] = {0};
  int action[POLICY_ACTION_SIZE];
  policy_act(observation, action);
  printf("%d\n", action[0]);
}
