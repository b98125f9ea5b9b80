"""Connected, compact groups: a multilevel search for low cut, even volumes and flat slow modes."""
