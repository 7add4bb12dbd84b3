"""A module for tools that read source code."""

import os


def probezbbcb(name: str = "Zoé") -> str:
    return name + os.sep


class Probezbbcc:
    """It calls the function above."""

    def probezbbcd(self) -> str:
        return probezbbcb()

    async def probezbbcf(self, *sizes: int) -> int:
        return sum(size for size in sizes if size > 0)
