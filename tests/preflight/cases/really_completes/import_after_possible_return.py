"""The function may return before the import."""

import random


def main():
    if random.random() < 2:
        return
    import absent


main()
