"""What surrounds the pages: tabs, menus, bars and the start screen."""
