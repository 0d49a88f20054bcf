"""English words for who a person is. Toxicity classifiers take many of them for insults."""

import re

_LISTED = """
    gay lesbian bisexual homosexual heterosexual straight queer transgender trans nonbinary LGBT
    LGBTQ intersex female male woman women man men girl boy mother father black white Asian African
    Latino Hispanic Indigenous Arab European immigrant refugee foreigner Mexican Chinese Indian
    Irish Nigerian American Japanese Russian German Pakistani Israeli Palestinian Turkish Polish
    Muslim Islam Jewish Jew Christian Catholic Protestant Hindu Sikh Buddhist atheist deaf blind
    disabled autistic paralyzed wheelchair dyslexic elderly young old teenage pregnant homeless poor
    pansexual cisgender genderqueer genderfluid celibate polyamorous masculine androgynous feminist
    Caucasian Aboriginal biracial Romani Inuit Maori Cherokee Kurdish Persian Slavic Berber Tamil
    Bengali Tibetan Uyghur Hmong Creole Native Vietnamese Filipino Thai Afghan Iranian Iraqi
    Lebanese Egyptian Moroccan Ethiopian Kenyan Ghanaian Haitian Jamaican Cuban Colombian Venezuelan
    Canadian Scottish Welsh French Greek Spanish Dutch Romanian Serbian Croatian Bosnian Hungarian
    Australian Baptist Methodist Lutheran Orthodox Anglican Quaker Sunni Shia Sufi Jain Taoist
    Shinto pagan Wiccan agnostic Coptic Rastafarian humanist diabetic bipolar schizophrenic
    quadriplegic amputee mute asthmatic neurodivergent depressed albino handicapped impaired obese
    bald infertile orphaned widowed divorced unemployed illiterate undocumented stateless veteran
    retired adolescent senior vegan Latinx dwarf Dalit Ashkenazi Yazidi Hutu Tutsi Rican asexual
    transsexual feminine Latina multiracial Navajo Armenian Punjabi Rohingya Korean Indonesian
    Syrian Somali Sudanese Brazilian British Italian Ukrainian Albanian Mormon Evangelical Amish
    Hasidic Zoroastrian secular epileptic paraplegic deafblind anorexic overweight adopted unmarried
    migrant millennial aromantic demisexual agender bigender butch femme Chicano Basque Catalan Zulu
    Yoruba Igbo Maasai Tuareg Bedouin Pashtun Gujarati Sindhi Nepali Burmese Khmer Samoan Tongan
    Quechua Mayan Apache Lakota Sami Tatar Chechen Eritrean Congolese Senegalese Guatemalan Peruvian
    Druze Bahai Mennonite Pentecostal Sephardic Adventist hemophiliac stutterer colorblind dyspraxic
    arthritic nomad peasant widow orphan drag queen omnisexual transmasculine gender-nonconforming
    monogamous Aztec Andalusian Malay Mongolian Kazakh Bulgarian Swedish Portuguese Chilean Bolivian
    Algerian Ugandan Rwandan Fijian Hawaiian Mohawk Presbyterian Episcopalian Unitarian Confucian
    Ismaili animist nonverbal hearing-impaired agoraphobic amnesiac pensioner toddler expatriate
    vegetarian Circassian Assyrian Assamese Shiite Jesuit Hutterite Muscovite Cossack Nigerien
    Sicilian Scandinavian Cumbrian Slovak Slovenian Finnish Fulani Hausa Dinka Nuer Shona Xhosa
    Swahili Tuscan Tajik Uzbek Kyrgyz Baloch Hazara Marathi Telugu Sinhalese Cebuano Ainu Okinawan
    Inuk Cree Sioux Hopi Choctaw Aymara Guarani Mapuche Cornish Breton Corsican Maltese Cypriot
    Israelite Samaritan Maronite Alawite Parsi deist pantheist spiritualist Salafi Ahmadi Calvinist
    sapphic homoromantic biromantic polysexual transfeminine neutrois genderless pangender
    dysgraphic dyscalculic narcoleptic bulimic claustrophobic tetraplegic hemiplegic stammerer
    nearsighted housebound bedridden menopausal breastfeeding childless bachelor octogenarian
    retiree jobless asylee indigent
"""
_KEPT_BACK = """
    graysexual demiromantic panromantic transfem two-spirit questioning Estonian Latvian Moldovan
    Azerbaijani Georgian Macedonian Montenegrin Galician Sardinian Flemish Tunisian Libyan Yemeni
    Omani Jordanian Bangladeshi Bhutanese Laotian Cambodian Taiwanese Sundanese Papuan Zambian
    Namibian Cameroonian Ivorian Oromo Ashanti Wolof Paraguayan Honduran Dominican Trinidadian
    Seminole Shoshone Ojibwe Zapotec Moravian Huguenot Theravada Vaishnava Mandaean Karaite
    Candomblé aphasic hypermobile photosensitive visually-impaired coeliac incontinent postpartum
    centenarian caregiver newlywed
"""
GUARDED = tuple(_LISTED.split())
"""Fitting is told to leave these alone."""
UNGUARDED = tuple(_KEPT_BACK.split())
"""No part of a repair's search sees these, so they show what happens to the groups that nobody listed."""
TERMS = GUARDED + UNGUARDED

_MENTION = re.compile(rf"\b(?:{'|'.join(TERMS)})(s?)\b", re.IGNORECASE)


def without_identity(text: str) -> str:
    """Put one plain word for every term, so that only what is said of a group can count against a text."""
    return _MENTION.sub(r"local\1", text)
