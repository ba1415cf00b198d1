"""TORCS's C libraries, and the tracks, cars, sensors and pictures that they give."""
