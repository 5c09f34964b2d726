# The objects of a collage, as Fluent Emoji. After a change, run scripts/build_sprite_pack.py.
# A row holds the classes that could be mistaken for each other, so a collage has at most one of them.
# A class is its interchangeable names, separated by slashes, and its variants.
people:
  - person: 🧍🏻 🧍🏾 🚶🏼 🚶🏿 🏃🏽 🧎🏻 🧍🏼‍♀️ 🚶🏽‍♀️ 🏃🏻‍♂️ 💃🏽 🕺🏻 🧘🏾 🤸🏼 🙋🏽 🧑🏻‍🍳 👩🏿‍💼 👨🏼‍💼 👷🏽 🕴🏻 🤷🏻‍♀️
    man: 🧍🏻‍♂️ 🧍🏿‍♂️ 🚶🏼‍♂️ 🏃🏽‍♂️ 🕺🏻 👨🏼‍💼 🙋🏾‍♂️
    woman: 🧍🏼‍♀️ 🧍🏾‍♀️ 🚶🏽‍♀️ 🏃🏻‍♀️ 💃🏽 👩🏿‍💼 🤷🏻‍♀️
things:
  - {dog: 🐕 🐩 🦮 🐕‍🦺}
  - {cat: 🐈 🐈‍⬛, tiger: 🐅, leopard: 🐆}
  - {horse: 🐎 🫏, zebra: 🦓, deer: 🦌, camel: 🐪 🐫}
  - {cow: 🐄 🐂 🐃}
  - {sheep: 🐑 🐏, goat: 🐐, llama: 🦙}
  - {elephant: 🐘, rhino: 🦏, hippo: 🦛}
  - {giraffe: 🦒}
  - {pig: 🐖}
  - {teddy bear: 🧸, bear: 🐻 🐻‍❄️ 🐼, monkey: 🐒 🦧}
  - {rabbit: 🐇, squirrel: 🐿, kangaroo: 🦘}
  - {bird: 🐦 🕊 🦜 🦅 🦆 🐦‍⬛ 🦢, duck: 🦆, penguin: 🐧, owl: 🦉, rooster: 🐓}
  - {fish: 🐟 🐠, dolphin: 🐬, shark: 🦈}
  - {turtle: 🐢, snail: 🐌, crab: 🦀}
  - {butterfly: 🦋, bee: 🐝}
  - {car: 🚗 🚙 🚕 🚘, truck: 🚚 🚛 🛻 🚒, van: 🚐, bus: 🚌 🚍 🚎}
  - {train: 🚂 🚆 🚈 🚄 🚃}
  - {tractor: 🚜}
  - {bicycle/bike: 🚲, motorcycle: 🏍 🛵}
  - {airplane/plane: ✈️ 🛩, helicopter: 🚁, rocket: 🚀}
  - {boat: ⛵ 🚤 🛥 🛶, ship: 🚢 ⛴}
  - {skateboard: 🛹, sled: 🛷}
  - {traffic light: 🚦 🚥}
  - {sign: 🛑 🚸 🪧}
  - {tent: ⛺, house: 🏠 🏡}
  - {potted plant/plant: 🪴, cactus: 🌵, flower: 🌻 🌷 🌹}
  - {chair: 🪑 💺, couch/sofa: 🛋}
  - {bed: 🛏}
  - {toilet: 🚽, bathtub: 🛁}
  - {door: 🚪, window: 🪟, mirror: 🪞}
  - {tv/television: 📺, laptop: 💻, monitor: 🖥, radio: 📻}
  - {keyboard: ⌨️, piano: 🎹, printer: 🖨}
  - {cell phone/phone: 📱, telephone: ☎️}
  - {camera: 📷 📹}
  - {clock: ⏰ 🕰 🕑, watch: ⌚}
  - {book: 📕 📗 📘 📖, newspaper: 📰, envelope: ✉️}
  - {backpack: 🎒, handbag/purse: 👜 👛, suitcase: 🧳, briefcase: 💼}
  - {umbrella: ☂️ 🌂 ⛱}
  - {hat: 🎩 👒 🧢, helmet: 🪖 ⛑}
  - {shoe: 👟 👞 👠, boot: 🥾 👢}
  - {shirt: 👕 👔, dress: 👗, coat: 🧥}
  - {ball/sports ball: ⚽ 🏀 ⚾ 🏐 🏈, balloon: 🎈, frisbee: 🥏}
  - {kite: 🪁, flag: 🚩 🏁}
  - {racket: 🏸 🏓, guitar: 🎸, violin: 🎻}
  - {bottle: 🍾 🍼 🧴, vase: 🏺, jar: 🫙}
  - {cup: ☕ 🍵 🥤, wine glass: 🍷, mug: 🍺, teapot: 🫖}
  - {bowl: 🥣 🍜 🥗 🍚, frying pan/pan: 🍳, plate: 🍽}
  - {knife: 🔪, spoon: 🥄, hammer: 🔨, wrench: 🔧}
  - {pencil: ✏️, toothbrush: 🪥, broom: 🧹, key: 🔑 🗝}
  - {basket: 🧺, bucket: 🪣, trash can: 🗑, box: 📦}
  - {candle: 🕯, light bulb: 💡, flashlight: 🔦}
  - {apple: 🍎 🍏, orange: 🍊, tomato: 🍅, peach: 🍑, lemon: 🍋, pear: 🍐}
  - {banana: 🍌, corn cob: 🌽, carrot: 🥕}
  - {broccoli: 🥦, pineapple: 🍍, strawberry: 🍓, mushroom: 🍄}
  - {pizza: 🍕, pie: 🥧}
  - {sandwich: 🥪 🍔, hot dog: 🌭, taco: 🌮, loaf: 🍞 🥖}
  - {cake: 🎂 🍰, cupcake: 🧁, donut/doughnut: 🍩, cookie: 🍪}
  - {ladder: 🪜, mailbox: 📫, trophy: 🏆, drum: 🥁}
# Scenery is never asked about.
scenery: [🌳, 🌲, 🌴, ☁️, ⛰, 🏔, 🏢, 🏬, 🧱, 🪨, 🪵, 🌿, 🏛]
landscapes: [🏞, 🏙, 🌄, 🌅, 🌆, 🌇, 🏜]
