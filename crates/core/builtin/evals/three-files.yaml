# Compare with `--against role=builder` to see what planning buys.
playbook: feature
brief: >-
  Add discounts. `Item` gets `discount`, a whole percentage that defaults to 0. `total` takes it off each item,
  rounding the item's price down. `line` ends in ` (-10%)` for a discount of 10, and stays as it is for none.
files:
  item.py: |
    from dataclasses import dataclass


    @dataclass
    class Item:
        name: str
        cents: int
  cart.py: |
    from item import Item


    def total(items: list[Item]) -> int:
        return sum(item.cents for item in items)
  show.py: |
    from item import Item


    def line(item: Item) -> str:
        return f"{item.name} {item.cents}"
expect:
  command: >-
    python3 -c "from item import Item; from cart import total; from show import line;
    a, b = Item('a', 199, discount=10), Item('b', 50);
    assert (total([a, b]), line(a), line(b)) == (229, 'a 199 (-10%)', 'b 50')"
