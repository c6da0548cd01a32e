"""From an untyped `Table` to a `Dataset`: column types, roles, features and the target."""
