// Walk for 20 s at each of three speeds, with a push on the way. gait.py builds this.

#include <stdio.h>

#include "gait.h"

#define SAMPLES_PER_SPEED 1000

int main(void)
{
    const double speeds[] = {0.6, 1.25, 0.8};
    double x[GAIT_STATES], angles[GAIT_OUTPUTS];
    gait_init(x);
    for (int k = 0; k < 3 * SAMPLES_PER_SPEED; ++k) {
        const double *speed = &speeds[k / SAMPLES_PER_SPEED];
        if (k == SAMPLES_PER_SPEED + 200) x[0] += 0.2;
        gait_step(x, speed, angles);
        printf("%f %f %f\n", *speed, angles[0], angles[1]);
    }
    return 0;
}
