"""What is typed and what was recorded: the cases on which the store's search and the browser's must agree."""

FOUND = [
    ("hauptstrasse", "Hauptstraße"),
    ("HAUPTSTRAẞE", "Hauptstrasse"),
    ("istanbul", "İstanbul"),
    ("DIYARBAKIR", "Diyarbakır"),
    ("οδοσ", "ΟΔΟΣ"),
    ("café", "CAFE\u0301"),
    ("cafe\u0301", "café"),
    ("한글", "\u1112\u1161\u11ab\u1100\u1173\u11af"),
    ("pdf file", "ＰＤＦ\u00a0ﬁle"),
    ("can't", "can’t"),
    ("can’t", "can't"),
    ('"e-mail"', "“e‑mail”"),
    ("refund", "re\u00adfund"),
    ("no such order", "no such\r\n    order"),
    ('said "yes"', 'said "yes"'),
    (" parcel ", "parcel"),
    ("zürich 😀", "Zürich 😀"),
    ("c:\\new\\u00e9", "C:\\new\\u00e9"),
    ("订单_1 (50%)", "订单_1 (50%)"),
]
NOT_FOUND = [("cafe", "café"), ("a.c", "abc"), ("订_", "订单"), ("not able", "notable"), ("か", "が")]
