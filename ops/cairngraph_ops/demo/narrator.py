"""How the demo looks: a numbered step, the call that it makes, and what came back."""

from rich.console import Console


class Narrator:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._steps = 0

    def say(self, text: str) -> None:
        self._console.print(text)

    def step(self, title: str, *calls: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {title}", style="bold")
        for call in calls:
            self._console.print(f"   {call}", style="cyan")

    def result(self, text: str) -> None:
        self._console.print(f"   -> {text}")
