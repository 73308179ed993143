"""What a reader does on a list page."""


def column(page, heading, table="table"):
    """The texts under a heading."""
    headings = [text.strip() for text in page.locator(f"{table} th").all_text_contents()]
    cells = page.locator(f"{table} tbody td:nth-child({headings.index(heading) + 1})")
    return [" ".join(text.split()) for text in cells.all_text_contents()]


def choose(page, menu, option):
    page.click(f"#menu-{menu} summary")
    with page.expect_navigation():
        page.locator(f"#menu-{menu}").get_by_role("link", name=option, exact=True).click()


def follow(page, target):
    with page.expect_navigation():
        page.locator(target).first.click()


def enter(page, menu, name, text):
    page.click(f"#menu-{menu} summary")
    page.fill(f"#menu-{menu} input[name={name}]:visible", text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
