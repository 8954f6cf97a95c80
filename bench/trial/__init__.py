"""One run, inside the contender's own environment, where only `redis` can be counted on."""
