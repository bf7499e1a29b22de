"""The ways in which people write a currency, as patterns that Python and Arrow both accept."""

SYMBOLS = "$€£¥₹₩₽₺₪₫₱₦₴₸₡₲₵₭₮₼₾₨฿৳￥"

_ISO_CODES = (
    "AED|AFN|ALL|AMD|ANG|AOA|ARS|AUD|AWG|AZN|BAM|BBD|BDT|BGN|BHD|BIF|BMD|BND|BOB|BRL|BSD|BTN|BWP|"
    "BYN|BZD|CAD|CDF|CHF|CLP|CNY|COP|CRC|CUP|CVE|CZK|DJF|DKK|DOP|DZD|EGP|ERN|ETB|EUR|FJD|FKP|GBP|"
    "GEL|GHS|GIP|GMD|GNF|GTQ|GYD|HKD|HNL|HRK|HTG|HUF|IDR|ILS|INR|IQD|IRR|ISK|JMD|JOD|JPY|KES|KGS|"
    "KHR|KMF|KPW|KRW|KWD|KYD|KZT|LAK|LBP|LKR|LRD|LSL|LYD|MAD|MDL|MGA|MKD|MMK|MNT|MOP|MRU|MUR|MVR|"
    "MWK|MXN|MYR|MZN|NAD|NGN|NIO|NOK|NPR|NZD|OMR|PAB|PEN|PGK|PHP|PKR|PLN|PYG|QAR|RON|RSD|RUB|RWF|"
    "SAR|SBD|SCR|SDG|SEK|SGD|SHP|SLE|SOS|SRD|SSP|STN|SYP|SZL|THB|TJS|TMT|TND|TOP|TRY|TTD|TWD|TZS|"
    "UAH|UGX|USD|UYU|UZS|VES|VND|VUV|WST|XAF|XCD|XOF|XPF|YER|ZAR|ZMW"
)
"""The codes of ISO 4217 for the currencies of countries."""
_ABBREVIATIONS = r"(?:Rs|Rp|RMB|RM|[Kk]r|SFr|K[Ss]h|Tk|Php|S/)\.?|Fr\.|zł|Kč|R"

BEFORE_AMOUNT = rf"(?:[A-Z]{{1,3}} ?)?[{SYMBOLS}]|{_ISO_CODES}|{_ABBREVIATIONS}"
"""A symbol, perhaps after a country's letters as in US$, or a code, or a local abbreviation."""

POINT_SEPARATES_THOUSANDS = (
    "^(?:R[$]|Rp|[Kk]r|zł|Kč|[₫₺₲]|"
    "ARS|BRL|CLP|COP|CZK|DKK|HUF|IDR|ISK|NOK|PLN|PYG|RON|SEK|TRY|VND)$"
)
"""The currencies of countries that write a decimal comma, where Rp 15.000 is fifteen thousand."""

MAY_BE_A_CODE = r"[A-Z]+-?[0-9]*|R[0-9.]+|(?:ALL|CUP|TOP) [0-9]+"
"""Text that has the form of money but more often names something: CAD001, R-1, R10.4, TOP 10."""
